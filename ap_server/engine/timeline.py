"""What devices have done so far in a round, and the rows and the outcome that come of it."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.formats.records import Row, Transmission, route_of
from airloom_core.links.transfers import TRANSFER, Status
from airloom_core.rows import NONE, join_rows
from airloom_core.scenario.relay import MAX_UAVS
from airloom_core.world.world import World
from ap_server.engine.endings import ROUNDING
from ap_server.engine.meter import COMPUTING, Costs, meter

STATUS_WORDS = [status.name.lower() for status in Status]
_COLUMNS = [
    *("device", "station", "status", "block", "snr", "bits", "retransmissions"),
    *("start_s", "airtime_s", "delay_s", "power_w", "bandwidth_hz"),
]
_UNSENT = Transmission(0, 0, "", "", "")[6:]
ROUTE_WORDS = [route_of(station) for station in range(1 + MAX_UAVS)]


@dataclass
class Timeline:
    """The state of one round as it is played. Arrays have an entry for every device."""

    round: int
    start_s: float
    ready_s: FloatArray
    """When each device is free to start on its next phase."""
    leaves_s: FloatArray
    devices_may_stop: bool
    """Whether any may leave, or has a battery."""
    loss: FloatArray
    loss_rms: FloatArray
    staleness: IntArray
    """How many steps old the model is that each device works from."""
    cut_off_s: float = math.inf
    grant_columns: dict[str, Array] = field(default_factory=dict)
    """What each device's grants must say of the model that it works from."""
    computing: list[Array] = field(default_factory=list)
    transfers: dict[str, Array] = field(default_factory=dict)
    """The round's transfers, by the name of their payload."""
    reported: list[int] = field(default_factory=list)
    """The devices that were asked for a report ahead of their payload."""
    logged: dict[str, float] = field(default_factory=dict)
    """What the link and the medium have to add to the round's row."""

    @classmethod
    def starting(cls, world: World, round: int, start_s: float) -> Self:
        count = len(world.fleet.kappa)
        leaves_s = (
            np.full(count, math.inf) if world.everyone_stays else world.leaves_s(np.arange(count), start_s)
        )
        may_stop = world.has_batteries or not world.everyone_stays or world.flights.empty_s.min() < math.inf
        loss, loss_rms = np.full((2, count), math.nan)
        ready_s = np.full(count, start_s)
        staleness = np.zeros(count, np.int64)
        return cls(round, start_s, ready_s, leaves_s, bool(may_stop), loss, loss_rms, staleness)

    def all_transfers(self) -> Array:
        return join_rows(list(self.transfers.values()), TRANSFER)

    def costs(self, world: World) -> Costs:
        return meter(world.fleet, join_rows(self.computing, COMPUTING), self.all_transfers())

    def blocks(self) -> int:
        """Numbered blocks count once, used or not. A transfer without a number counts if it was sent."""
        count = 0
        for transfers in self.transfers.values():
            numbered = transfers["block"] != NONE
            count += len(set(transfers["block"][numbered].tolist()))
            count += int(np.count_nonzero(~numbered & (transfers["start_s"] >= 0)))
        return count

    def rows(self) -> list[Row]:
        return [
            row
            for payload, each in self.transfers.items()
            for row in rows_of(self.round, payload, each, staleness=self.staleness[each["device"]])
        ]


def drain_batteries(world: World, spent: Costs | FloatArray) -> None:
    """`spent` is the costs, or the joules, of every device."""
    if world.has_batteries:
        spent_j = spent.compute_j + spent.radio_j if isinstance(spent, Costs) else spent
        left_j = world.batteries.devices_j - spent_j
        world.batteries.devices_j = np.where(left_j < ROUNDING * world.batteries.devices_j, 0.0, left_j)


def rows_of(
    round: int,
    payload: str,
    transfers: Array,
    important: int | None = None,
    staleness: IntArray | None = None,
    *,
    copies: bool = True,
) -> list[Row]:
    """`Transmission` rows: first the blocks that were not used, and then those that were.

    With `copies`, consecutive transfers of one device are copies of one payload.
    """
    unsent: list[Row] = []
    sent: list[Row] = []
    last = NONE
    copy = 0
    ages = [0] * len(transfers) if staleness is None else staleness.tolist()
    for values, age in zip(transfers[_COLUMNS].tolist(), ages, strict=True):
        device, station, status, block, snr, bits, again, start_s, airtime_s, delay_s, power_w, band_hz = (
            values
        )
        route = ROUTE_WORDS[station]
        word = STATUS_WORDS[status]
        block = None if block == NONE else block
        if start_s != start_s:  # NaN: it was never sent
            unsent.append((round, device, payload, route, word, block, *_UNSENT))
            continue
        copy = copy + 1 if copies and device == last else 0
        last = device
        snr_db = 10 * math.log10(snr) if 0 < snr < math.inf else None
        sent.append((
            round, device, payload, route, word, block, copy, None if status else important, snr_db, bits or None,
            again, start_s, airtime_s, delay_s, power_w, power_w * airtime_s, band_hz, age,
        ))  # fmt: skip
    return unsent + sent
