"""The tables of a run folder, written as the run goes."""

import csv
import io
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from airloom_core.errors import BadInput


@dataclass(slots=True)
class RoundRow:
    """A row of rounds.csv. A centralized round is one sample. What does not apply stays empty."""

    round: int = 0
    status: str = "updated"
    """`updated`; `no_update` if nothing usable arrived; `stopped` if the round ended the run without one."""
    accuracy: float | None = None
    loss: float | None = None
    train_loss: float | None = None
    dissimilarity: float | None = None
    local_steps: int | None = None
    scheduled: int = 0
    relayed: int = 0
    delivered: int = 0
    rejected: int = 0
    uav_out: int = 0
    deadline_slack_s: float | None = None
    """Twin: the time left, less the least that the rounds still planned would need."""
    target_gap: float | None = None
    """Twin: the distance from the target, as a ratio; 1 or less meets it."""
    optimiser_wall_time_s: float | None = None
    """Twin: how long this round's plan took to find."""
    # Cumulative from here on.
    blocks_used: int = 0
    samples_received: int | None = None
    compute_energy_j: float = 0.0
    radio_energy_j: float = 0.0
    energy_j: float = 0.0
    planned_energy_j: float | None = None
    virtual_time_s: float = 0.0
    wall_time_s: float = 0.0


class Transmission(NamedTuple):
    """A row of transmissions.csv: one block, or one that a device was given and did not use."""

    round: int
    device: int
    payload: str
    """`update`, `gradient` or `sample`."""
    route: str
    """`bs` or `uav`."""
    status: str
    """`delivered`, `rejected` or `cut_off`; or, unsent, `dropout`, `late` or `truncated`."""
    block: int | None = None
    copy: int | None = None
    """0 for a payload's first."""
    important: int | None = None
    """Centralized: 1 if the model misclassified the first copy."""
    snr_db: float | None = None
    bits: int | None = None
    retransmissions: int = 0
    """Digital packets sent again."""
    start_s: float | None = None
    airtime_s: float = 0.0
    delay_s: float = 0.0
    power_w: float = 0.0
    energy_j: float = 0.0


ROUTES = ("bs", "uav")
_ROUND_COLUMNS = tuple(column.name for column in fields(RoundRow))

Listener = Callable[[RoundRow, Sequence[Transmission]], None]


class Table:
    """A CSV file that grows by whole batches of rows or not at all."""

    def __init__(self, path: Path, columns: Sequence[str], size: int) -> None:
        """Keep the first `size` bytes of the file, and go on from there."""
        self._file = path.open("ab", buffering=0)
        if self._file.tell() < size:
            self._file.close()
            raise BadInput(
                f"{path} is shorter than it was at the checkpoint; restore it, or run the scenario anew"
            )
        self._file.truncate(size)
        self.size = size
        if not size:
            self.append([columns])

    def append(self, rows: Sequence[Sequence[Any]]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        data, written = text.getvalue().encode(), 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError as error:
            self._file.truncate(self.size)
            error.filename = self._file.name
            raise
        self.size += written

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


class Records:
    """All the tables of a run, rolled back to `sizes`."""

    def __init__(self, folder: Path, sizes: dict[str, int], listeners: Sequence[Listener] = ()) -> None:
        self.folder, self._sizes, self._listeners = folder, sizes, listeners
        self._tables: dict[str, Table] = {}
        self._transmissions = self.table("transmissions", Transmission._fields)
        self._rounds = self.table("rounds", _ROUND_COLUMNS)

    def table(self, name: str, columns: Sequence[str]) -> Table:
        self._tables[name] = Table(self.folder / f"{name}.csv", columns, self._sizes.get(name, 0))
        return self._tables[name]

    def add_round(self, row: RoundRow, transmissions: Sequence[Transmission]) -> None:
        self._transmissions.append(transmissions)
        self._rounds.append([[getattr(row, column) for column in _ROUND_COLUMNS]])
        for listener in self._listeners:
            listener(row, transmissions)

    def sync(self) -> dict[str, int]:
        """Put every table on the disk, and give their sizes."""
        for table in self._tables.values():
            table.sync()
        return {name: table.size for name, table in self._tables.items()}

    def close(self) -> None:
        for table in self._tables.values():
            table.close()
