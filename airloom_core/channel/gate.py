"""Who may send: each grant lets one upload of one device in, from one session."""

import threading
from collections.abc import Iterable

from airloom_core.wire import airloom_pb2 as pb


class Gate:
    """The open grants of a receiver.

    The relay hears of a grant on one stream and gets its upload on another, in either order, so it waits up
    to `patience_s` for a ticket that is newer than any it knows.
    """

    def __init__(self, patience_s: float = 0.0) -> None:
        self._patience_s = patience_s
        self._changed = threading.Condition()
        self._open: dict[int, tuple[str, pb.Grant]] = {}
        self._newest = 0
        self.epoch = 0
        self.refused = 0

    def reset(self, epoch: int) -> None:
        with self._changed:
            self.epoch = epoch
            self._open.clear()

    def permit(self, grants: Iterable[tuple[str, pb.Grant]]) -> None:
        with self._changed:
            for session, grant in grants:
                self._newest = grant.ticket
                self._open[self._newest] = session, grant
            self._changed.notify_all()

    def wait_for_grants(self, message: pb.Uplink) -> None:
        if self._patience_s:
            newest = max((upload.ticket for upload in message.frame.uploads), default=0)
            with self._changed:
                self._changed.wait_for(lambda: newest <= self._newest, self._patience_s)

    def admit(self, session: str, message: pb.Uplink) -> list[tuple[pb.Grant, pb.Upload]]:
        """The uploads of a frame that answer an open grant. The rest are dropped, and change nothing."""
        admitted = []
        with self._changed:
            for upload in message.frame.uploads:
                owner, grant = self._open.get(upload.ticket, (None, None))
                if (
                    grant
                    and owner == session
                    and grant.device == upload.device
                    and message.epoch == self.epoch
                ):
                    del self._open[upload.ticket]
                    admitted.append((grant, upload))
                else:
                    self.refused += 1
        return admitted
