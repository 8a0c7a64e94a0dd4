"""What a link is asked to carry, and the transfers that it plans."""

import math
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Array, BoolArray, FloatArray, IntArray
from airloom_core.channel.air import Air
from airloom_core.randomness import Purpose, generator
from airloom_core.rows import NONE, dtype_of, new_rows


class Status(IntEnum):
    """What came of a transfer. In lower case, these are the words of transmissions.csv."""

    DELIVERED = 0
    REJECTED = 1
    """It arrived, and was not finite or had the wrong shape."""
    CUT_OFF = 2
    """Its time ran out."""
    LOST = 3
    """Its SINR was too low to decode it."""
    DROPOUT = 4
    LATE = 5
    """The device was not ready in time for a shared transmission."""
    TRUNCATED = 6
    """Its fade was too deep to invert."""
    OUT_OF_REACH = 7
    """The device left, or went offline."""
    EMPTY = 8
    """Its battery ran out."""


class Transfer(NamedTuple):
    """The columns of an array of transfers. A transfer is one block, used or not."""

    device: int = 0
    station: int = 0
    power_w: float = 0.0
    bandwidth_hz: float = 0.0
    status: int = Status.DELIVERED
    slot: int = 0
    """Keys its fade and its noise."""
    block: int = NONE
    """Transfers that share a block count as one in `blocks_used`."""
    start_s: float = math.nan
    """NaN if nothing is sent."""
    airtime_s: float = 0.0
    """The device pays its power for this long."""
    delay_s: float = 0.0
    end_s: float = -math.inf
    """How long the AP waits for it, where that is longer than until it arrives."""
    snr: float = math.inf
    """Linear, for the records."""
    bits: int = 0
    retransmissions: int = 0
    gain: float = 1.0
    """What the channel multiplies the values by."""
    inverse_variance: float = math.inf
    """One over the variance of the noise that the channel adds to each value."""
    summed: bool = False
    """Whether its signal adds up with its station's others that have this set. The sum gets the noise once."""
    amplitude: float = math.nan
    """In a sum: what `gain` would be if nothing went wrong, which sets the sum's error. NaN stands for `gain`."""
    best_snr: float = math.inf
    """On a link that `counts_noise`: the highest SNR at which any receiver's design could hear this signal."""


TRANSFER = dtype_of(Transfer)
_PLAIN = np.array([Transfer()], TRANSFER)


def new_transfers(devices: Array, **columns: object) -> Array:
    return new_rows(_PLAIN, len(devices), {"device": devices, **columns})


def ends_s(transfers: Array) -> FloatArray:
    """When each transfer has arrived, or the AP has stopped waiting for it."""
    arrival_s = transfers["start_s"] + transfers["airtime_s"] + transfers["delay_s"]
    return np.asarray(np.fmax(arrival_s, transfers["end_s"]))


@dataclass(frozen=True)
class Uploads:
    """One payload from each of a round's devices. Arrays have an entry for each, in device order."""

    air: Air
    round: int
    values: int
    """The length of a payload before any compression."""
    start_s: float
    """When the devices set to work."""
    cut_off_s: float
    """What has not arrived by this time is lost; infinite for no limit."""
    ordered: Array
    """A transfer for each device, with its station, power, band and first slot, and its status if it cannot send."""
    ready_s: FloatArray
    """When each device has done its computing."""
    leaves_s: FloatArray
    """When each goes out of reach."""
    battery_j: FloatArray
    """What each has left for the radio."""
    bits: IntArray
    scale: FloatArray
    """The root mean square of each payload, for a link that sets `reads_scales`."""
    weight: FloatArray
    """Each device's weight in the average, not normalised."""
    reported_s: FloatArray
    """When the reports came that a policy saw before it chose; these may be of other devices too."""
    slots: IntArray | None = None
    """On a link that gives `COPIES`: the device of each time slot, or -1."""
    payload: str = "update"
    """Either `update` or `gradient`."""
    log: dict[str, float] = field(default_factory=dict)
    """Put figures of your own here. Each becomes a column of rounds.csv."""

    @cached_property
    def rng(self) -> np.random.Generator:
        """Keyed by the seed, the round and the payload."""
        return generator(self.air.seed, Purpose.LINK, 0, self.round, self.payload != "update")

    @property
    def devices(self) -> IntArray:
        return self.ordered["device"]

    @property
    def sending(self) -> BoolArray:
        """False for a device that has dropped out, left or run empty. The AP does not wait for its computing."""
        return np.asarray(self.ordered["status"] == Status.DELIVERED)

    def transfers(self) -> Array:
        """A fresh transfer for each device, for the link to complete."""
        return self.ordered.copy()

    def common_start(self, needed_s: float, among: BoolArray | None = None) -> tuple[float, BoolArray]:
        """When a shared transmission of `needed_s` can start, and which devices are too late for it."""
        awaited = self.sending if among is None else self.sending & among
        times_s = np.concatenate([self.ready_s[awaited], self.reported_s])
        start_s = times_s[times_s + needed_s <= self.cut_off_s].max(initial=self.start_s)
        return float(start_s), self.sending & (self.ready_s + needed_s > self.cut_off_s)

    def own_starts_s(self) -> FloatArray:
        """When each device can send, if it waits for no other's upload."""
        in_time_s = self.reported_s[self.reported_s <= self.cut_off_s]
        return np.maximum(self.ready_s, float(in_time_s.max(initial=self.start_s)))
