import numpy as np

import airloom


class OneAtATime(airloom.DigitalLink):
    """Uploads in turn, in the plainest way."""

    def _send_in_turn(self, uploads, transfers, senders):
        free_s = uploads.start_s
        for sender in senders[np.argsort(transfers["start_s"][senders], kind="stable")]:
            transfers["start_s"][sender] = max(transfers["start_s"][sender], free_s)
            self._send(uploads, transfers, np.array([sender]))
            free_s = transfers["start_s"][sender] + transfers["airtime_s"][sender]
