"""The tables of a run folder, written as the run goes.

To add a column, add a field. Older folders read as empty in it, and gain it when they are resumed.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from airloom_core.errors import RunFailed
from airloom_core.formats.cells import as_text
from airloom_core.formats.writer import Mark, TableWriter


@dataclass(slots=True)
class RoundRow:
    """A row of rounds.csv. A centralized round is one sample. What does not apply stays empty."""

    round: int = 0
    status: str = "updated"
    """`updated`; `edge` if only the stations' own models changed; `no_update` if nothing usable arrived;
    `stopped` if the round ended the run without one."""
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
    bandwidth_hz: float | None = None
    """How much of the band the round's devices were given."""
    downlink_s: float | None = None
    missed_broadcast: int | None = None
    staleness: float | None = None
    """The mean over the updates that were used, where devices can work from an old model."""
    available: int | None = None
    """How many devices were in reach, online and not empty at the round's start."""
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
    epsilon: float | None = None
    """With privacy on: the ε of the device that has spent most."""
    propulsion_energy_j: float | None = None
    virtual_time_s: float = 0.0
    wall_time_s: float = 0.0
    logged: dict[str, float | str | None] = field(default_factory=dict)
    """Further columns, named at run time. A name may first appear in any round."""


class Transmission(NamedTuple):
    """A row of transmissions.csv: one block, or one that a device was given and did not use."""

    round: int
    device: int
    payload: str
    """`update`, `gradient` or `sample`."""
    route: str
    """See `route_of`."""
    status: str
    """A name of `links.transfers.Status`, in lower case."""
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
    bandwidth_hz: float | None = None
    staleness: int | None = None
    """The AP's steps between the model that the payload came from and its arrival."""


class DeviceRow(NamedTuple):
    """A row of devices.csv: a device that had orders in a federated round, or that computed in it."""

    round: int
    device: int
    status: str
    """The status of the device's last transmission, or `unused` if it had none or its update was given no weight."""
    route: str | None
    bandwidth_hz: float | None
    power_w: float | None
    cpu_hz: float | None
    local_steps: int | None
    compute_s: float
    radio_s: float
    compute_j: float
    radio_j: float
    battery_j: float | None
    """What is left after the round."""
    loss: float | None
    start_s: float
    """When it began to compute."""
    downlink_snr_db: float | None


class UavRow(NamedTuple):
    """A row of uavs.csv."""

    round: int
    uav: int
    x_m: float
    y_m: float
    energy_j: float
    """The energy of the UAV's propulsion in this round."""
    battery_j: float | None
    backhaul_payloads: int
    backhaul_bits: int
    backhaul_s: float
    backhaul_j: float


Row = tuple[Any, ...]
"""A row as a plain tuple, which is several times quicker to make than a named one."""


def route_of(station: int) -> str:
    """`bs`, `uav`, `uav1`, `uav2` and so on."""
    return "bs" if station == 0 else "uav" if station == 1 else f"uav{station - 1}"


ROUND_COLUMNS = tuple(column.name for column in fields(RoundRow) if column.name != "logged")
_round_cells = attrgetter(*ROUND_COLUMNS)
MAX_LOGGED_COLUMNS = 1000

Listener = Callable[[RoundRow, Sequence[Transmission], Sequence[UavRow], Iterable[float]], None]
"""Takes a round's rows, and the joules that each device's battery has left."""


class Records:
    """All the tables of a run, from a checkpoint's `marks` on. See `TableWriter` for `replays`."""

    def __init__(
        self,
        folder: Path,
        marks: Mapping[str, Mark],
        listeners: Sequence[Listener] = (),
        *,
        replays: bool = False,
    ) -> None:
        self.folder, self._marks, self._listeners, self._replays = folder, marks, listeners, replays
        self._tables: dict[str, TableWriter] = {}
        self._transmissions = self.table("transmissions", Transmission._fields)
        self._rounds = self.table("rounds", ROUND_COLUMNS)

    def table(self, name: str, columns: Sequence[str]) -> TableWriter:
        """Open `name`.csv. A resumed run that had no such table starts it now."""
        path = self.folder / f"{name}.csv"
        self._tables[name] = TableWriter(path, columns, self._marks.get(name), self._replays)
        return self._tables[name]

    def add_round(
        self,
        row: RoundRow,
        transmissions: Sequence[Row],
        uavs: Sequence[UavRow] = (),
        battery_j: Iterable[float] = (),
    ) -> None:
        """`uavs` and `battery_j` are only passed on to the listeners."""
        logged = self._logged_cells(row.logged)
        self._transmissions.append_plain(transmissions)
        self._rounds.append([[*_round_cells(row), *logged]])
        named = list(map(Transmission._make, transmissions)) if self._listeners else []
        for listener in self._listeners:
            listener(row, named, uavs, battery_j)

    def _logged_cells(self, logged: Mapping[str, float | str | None]) -> list[float | str | None]:
        cells = {
            as_text(name): as_text(cell) if isinstance(cell, str) else cell for name, cell in logged.items()
        }
        if cells:
            for name in cells.keys() & ROUND_COLUMNS:
                raise RunFailed(
                    f"rounds.csv has a column {name} of its own; log the figure under another name"
                )
            if len({*self._rounds.columns, *cells}) > len(ROUND_COLUMNS) + MAX_LOGGED_COLUMNS:
                raise RunFailed(
                    f"a run may log figures under {MAX_LOGGED_COLUMNS:,} names at most; "
                    "use the same names in every round"
                )
            self._rounds.add_columns(list(cells))
        return [cells.get(name) for name in self._rounds.columns[len(ROUND_COLUMNS) :]]

    def sync(self) -> dict[str, Mark]:
        """Put every table on the disk, and mark where each ends."""
        return {**self._marks, **{name: table.sync() for name, table in self._tables.items()}}

    def check_replayed(self) -> None:
        for table in self._tables.values():
            table.check_replayed()

    def close(self) -> None:
        for table in self._tables.values():
            table.close()
