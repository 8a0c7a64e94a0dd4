"""Who may send: each grant lets one upload of one device in, from one session."""

import threading
from collections.abc import Sequence

import numpy as np

from airloom_core.arrays import Array
from airloom_core.rows import GRANT, join_rows


class Gate:
    """The open grants of a receiver, in the order of their tickets.

    A relay hears of a grant on one stream and gets its upload on another, in either order, so it waits up
    to `patience_s` for a ticket that is newer than any it knows.
    """

    def __init__(self, patience_s: float = 0.0) -> None:
        self._patience_s = patience_s
        self._changed = threading.Condition()
        self.newest_ticket = 0
        self.refused = 0
        self.reset(0)

    def reset(self, epoch: int) -> None:
        with self._changed:
            self.epoch = epoch
            self._grants = np.zeros(0, GRANT)
            self._open: dict[tuple[int, int, str], int] = {}
            """The row of each ticket, device and session that may still come."""

    @property
    def expects_more(self) -> bool:
        return bool(self._open)

    def permit(self, grants: Array, senders: Sequence[str]) -> None:
        """`senders` has the session that may answer each grant."""
        tickets = grants["ticket"].tolist()
        with self._changed:
            if self._open:
                grants = join_rows([self._grants.take(list(self._open.values())), grants], GRANT)
            keys = [
                *self._open,
                *zip(tickets, grants["device"][len(self._open) :].tolist(), senders, strict=True),
            ]
            self._grants = grants
            self._open = dict(zip(keys, range(len(keys)), strict=True))
            self.newest_ticket = tickets[-1]
            self._changed.notify_all()

    def admit(self, session: str, epoch: int, reports: Array) -> tuple[list[int], Array]:
        """Which of a frame's uploads answer an open grant, and those grants. The rest change nothing."""
        claims = list(zip(reports["ticket"].tolist(), reports["device"].tolist(), strict=True))
        with self._changed:
            if self._patience_s and claims:
                self._changed.wait_for(lambda: max(claims)[0] <= self.newest_ticket, self._patience_s)
            found = self._open if epoch == self.epoch else {}
            rows = [found.pop((ticket, device, session), None) for ticket, device in claims]
            admitted = [upload for upload, row in enumerate(rows) if row is not None]
            self.refused += len(rows) - len(admitted)
            return admitted, self._grants.take([row for row in rows if row is not None])
