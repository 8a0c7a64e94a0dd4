"""The energy problem: its data, their limits, and what follows from them in closed form."""

import math
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.errors import BadInput

LN2 = math.log(2)
ROUNDS_SLACK = 1e-9
"""A count of rounds this little above a whole number is that number."""

SMALLEST, LARGEST = 1e-40, 1e40
"""Within this range no step of the optimiser leaves the range of a double."""

LEAST_A = 1e-3

_RANGES = {
    "latency_s": (0.0, LARGEST),
    "extra_samples": (0.0, LARGEST),
    "a": (LEAST_A, 1e9),
    "v": (1e-3, 1e6),
    "relay_delay_s": (0.0, LARGEST),
    "gain_bs": (0.0, LARGEST),
    "gain_uav": (0.0, LARGEST),
    "battery_j": (0.0, math.inf),
}
_SINGLE = ("deadline_s", "a", "v", "total_bandwidth_hz")
_OPTIONAL = ("bandwidth_hz", "total_bandwidth_hz", "battery_j")
BY_UAV = ("gain_uav", "relay_delay_s")
"""The keys that may have a row for each UAV."""


def checked(key: str, value: ArrayLike) -> FloatArray:
    """A copy of `value` as floats, each within the range of `key`."""
    values = np.array(value, dtype=np.float64)
    if key in _SINGLE and values.ndim:
        raise BadInput(f"{key}: all vehicles share this value; give one number, not a list")
    if values.ndim > 1 + (key in BY_UAV) or not values.size:
        raise BadInput(f"{key}: give one number, or a list with one number for each vehicle")
    low, high = _RANGES.get(key, (SMALLEST, LARGEST))
    inside = (values >= low) & (values <= high)
    if np.count_nonzero(inside) < values.size:  # several times quicker than `all` on a short array
        first = int(inside.argmin())
        where = key + "".join(f"[{index}]" for index in np.unravel_index(first, values.shape))
        wrong = values.flat[first]
        hint = " (a linear value, not decibels)" if wrong < 0 and key.startswith(("gain", "noise")) else ""
        raise BadInput(f"{where}: {wrong:g} is out of range; give a number from {low:g} to {high:g}{hint}")
    return values


def _frozen(values: FloatArray, vehicles: int) -> FloatArray:
    """`values` with an entry for each vehicle. It is read-only, because what follows from it is cached."""
    values = values if values.ndim else np.full(vehicles, values)
    values.setflags(write=False)
    return values


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """What the AP knows when it plans. A number given for an array stands for every vehicle.

    Arrays by route have a row for each station: first the base station, then each UAV.
    """

    deadline_s: float
    a: float
    v: float
    samples: FloatArray
    cycles_per_sample: FloatArray
    kappa: FloatArray
    f_max_hz: FloatArray
    payload_bits: FloatArray
    """All that a vehicle uploads in one round."""
    bandwidth_hz: FloatArray | None = None
    """Each vehicle's own band. Give this or `total_bandwidth_hz`."""
    total_bandwidth_hz: float | FloatArray | None = None
    """One band that all vehicles share."""
    noise_w: FloatArray
    """Noise power over the whole of the band that is given."""
    p_max_w: FloatArray
    gain_bs: FloatArray
    gain_uav: FloatArray
    """Linear power gains. A route with a gain of 0 (or below `SMALLEST`) cannot be used."""
    relay_delay_s: FloatArray
    """With several UAVs, `gain_uav` has a row for each, and `relay_delay_s` may have."""
    latency_s: FloatArray = field(default_factory=lambda: np.zeros(()))
    """Time that a round loses on any route, as to propagation."""
    extra_samples: FloatArray = field(default_factory=lambda: np.zeros(()))
    """Processed once in each round, beside the `samples` of each step."""
    max_relayed: int | None = None
    """The most vehicles through all UAVs together."""
    battery_j: FloatArray | None = None
    """The most that a vehicle may spend over all rounds; infinite for no limit."""

    def __post_init__(self) -> None:
        keys = [each.name for each in fields(self) if each.name != "max_relayed"]
        keys = [key for key in keys if key not in _OPTIONAL or getattr(self, key) is not None]
        if ("bandwidth_hz" in keys) == ("total_bandwidth_hz" in keys):
            raise BadInput(
                "bandwidth_hz, total_bandwidth_hz: give exactly one; "
                "the first is each vehicle's own band, and the second is one band that all share"
            )
        given = {key: checked(key, getattr(self, key)) for key in keys}
        uavs, delays = (len(given[key]) if given[key].ndim == 2 else 1 for key in BY_UAV)
        if delays not in (1, uavs):
            raise BadInput(
                f"relay_delay_s: {delays} rows, but gain_uav has {uavs}; give one row for each UAV"
            )
        lists = {key: values.shape[-1] for key, values in given.items() if values.ndim}
        first, count = next(iter(lists.items()), ("", 1))
        for key, length in lists.items():
            if length != count:
                raise BadInput(
                    f"{key}: a list of {length}, but {first} is a list of {count}; "
                    "give one number for each vehicle, or a single number for all"
                )
        for key, values in given.items():
            object.__setattr__(self, key, float(values) if key in _SINGLE else _frozen(values, count))
        cap: Any = self.max_relayed
        if cap is not None:
            if np.ndim(cap) or not 0 <= cap < math.inf or cap != int(cap):
                raise BadInput("max_relayed: give one whole number, 0 or more, or leave it out for no cap")
            object.__setattr__(self, "max_relayed", int(cap))

    @property
    def vehicles(self) -> int:
        return len(self.samples)

    def eta(self, local_steps: float) -> float:
        """The local accuracy η that i steps reach: i = v·log₂(1/η)."""
        return math.exp(-LN2 * local_steps / self.v)

    def rounds(self, local_steps: ArrayLike, continuous: bool = False) -> FloatArray:
        """The global rounds n = a/(1−η) that i local steps need, rounded up unless `continuous`."""
        exact: FloatArray = -self.a / np.expm1(np.multiply(local_steps, -LN2 / self.v))
        return exact if continuous else np.maximum(math.floor(self.a) + 1, np.ceil(exact - ROUNDS_SLACK))

    @cached_property
    def cycles_per_step(self) -> FloatArray:
        return self.cycles_per_sample * self.samples

    @cached_property
    def extra_cycles(self) -> FloatArray:
        return self.cycles_per_sample * self.extra_samples

    def cycles(self, local_steps: ArrayLike) -> FloatArray:
        """A round's cycles: the shape of `local_steps`, then one entry per vehicle."""
        return np.asarray(local_steps, np.float64)[..., None] * self.cycles_per_step + self.extra_cycles

    def allowance_j(self, rounds: float | FloatArray) -> FloatArray:
        """What each vehicle may spend in a round if its battery is to last for `rounds`; 0 sets no limit."""
        if self.battery_j is None or not np.any(rounds):
            return self._unlimited_j
        return np.asarray(self.battery_j / rounds)

    @cached_property
    def _unlimited_j(self) -> FloatArray:
        return np.full(self.vehicles, np.inf)

    def checked_stations(self, station: Array) -> IntArray:
        """`station` as whole numbers, each of which is a station of this problem."""
        known = (station >= 0) & (station < len(self.gains)) & (station % 1 == 0)
        if not known.all():
            raise BadInput(
                f"station: there is no station {station.flat[known.argmin()]}; "
                f"give 0 for the base station, or the number of a UAV, up to {len(self.gains) - 1}"
            )
        return station.astype(np.int64)

    @cached_property
    def own_band_hz(self) -> FloatArray:
        """Each vehicle's own band, or an equal part of the shared one. The properties below are for this band."""
        if self.bandwidth_hz is not None:
            return self.bandwidth_hz
        return np.asarray(np.full(self.vehicles, self.total_bandwidth_hz) / self.vehicles)

    @cached_property
    def gains(self) -> FloatArray:
        """By route: the linear power gain."""
        return np.vstack([self.gain_bs, self.gain_uav])

    @cached_property
    def nats_per_hz(self) -> FloatArray:
        """An upload's airtime times ln(1 + SNR)."""
        return self.payload_bits * LN2 / self.own_band_hz

    @cached_property
    def noise_over_gain_w(self) -> FloatArray:
        """By route: the transmit power that gives an SNR of 1."""
        noise_w = self.noise_w if self.total_bandwidth_hz is None else self.noise_w / self.vehicles
        return noise_w / np.maximum(self.gains, SMALLEST)

    @cached_property
    def delay_s(self) -> FloatArray:
        """By route: the time that a round takes beside computing and airtime."""
        delay_s = np.full(self.gains.shape, self.latency_s)
        delay_s[1:] += self.relay_delay_s
        return delay_s

    @cached_property
    def least_airtime_s(self) -> FloatArray:
        """By route: an upload's airtime at full power, infinite where the route cannot be used."""
        usable = self.gains >= SMALLEST
        return np.where(usable, self.nats_per_hz / np.log1p(self.p_max_w / self.noise_over_gain_w), np.inf)
