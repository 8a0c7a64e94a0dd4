"""What devices have done so far in a round, and the rows and the outcome that come of it."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.formats.records import Transmission, route_of
from airloom_core.links.transfers import TRANSFER, Status
from airloom_core.rows import NONE, join_rows
from airloom_core.world.world import World
from ap_server.engine.endings import ROUNDING
from ap_server.engine.meter import COMPUTING, Costs, meter

STATUS_WORDS = [status.name.lower() for status in Status]
_COLUMNS = [
    *("device", "station", "status", "block", "snr", "bits", "retransmissions"),
    *("start_s", "airtime_s", "delay_s", "power_w", "bandwidth_hz"),
]


@dataclass
class Timeline:
    """Arrays have an entry for every device."""

    round: int
    start_s: float
    ready_s: FloatArray
    """When each device is free to start on its next phase."""
    leaves_s: FloatArray
    devices_may_stop: bool
    """Whether any may leave, or has a battery."""
    loss: FloatArray
    loss_rms: FloatArray
    cut_off_s: float = math.inf
    computing: list[Array] = field(default_factory=list)
    transfers: dict[str, Array] = field(default_factory=dict)
    """By their payload."""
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
        may_stop = world.has_batteries or not world.everyone_stays
        return cls(
            round, start_s, np.full(count, start_s), leaves_s, may_stop, *np.full((2, count), math.nan)
        )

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

    def rows(self) -> list[Transmission]:
        return [row for payload, each in self.transfers.items() for row in rows_of(self.round, payload, each)]


def drain_batteries(world: World, costs: Costs) -> None:
    if world.has_batteries:
        left_j = world.batteries.devices_j - (costs.compute_j + costs.radio_j)
        world.batteries.devices_j = np.where(left_j < ROUNDING * world.batteries.devices_j, 0.0, left_j)


def rows_of(
    round: int,
    payload: str,
    transfers: Array,
    important: int | None = None,
    staleness: IntArray | None = None,
) -> list[Transmission]:
    """For transmissions.csv: first the blocks that were not used, and then those that were."""
    unsent, sent, last, copy = [], [], NONE, 0
    ages = [None] * len(transfers) if staleness is None else staleness.tolist()
    for values, age in zip(transfers[_COLUMNS].tolist(), ages, strict=True):
        device, station, status, block, snr, bits, again, start_s, airtime_s, delay_s, power_w, band_hz = (
            values
        )
        head = (
            round,
            device,
            payload,
            route_of(station),
            STATUS_WORDS[status],
            None if block == NONE else block,
        )
        if math.isnan(start_s):
            unsent.append(Transmission(*head))
            continue
        copy, last = copy + 1 if device == last else 0, device
        snr_db = 10 * math.log10(snr) if 0 < snr < math.inf else None
        judged = important if status == Status.DELIVERED else None
        sent.append(
            Transmission(
                *(*head, copy, judged, snr_db, bits or None, again, start_s, airtime_s, delay_s, power_w),
                *(power_w * airtime_s, band_hz, 0 if age is None else age),
            )
        )
    return unsent + sent
