"""The energy problem: its data, their limits, and what follows from them in closed form."""

import math
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from airloom_core.arrays import FloatArray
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
}
_SINGLE = ("deadline_s", "a", "v")


def checked(key: str, value: ArrayLike) -> FloatArray:
    """A copy of `value` as floats, each within the range of `key`."""
    values = np.array(value, dtype=np.float64)
    if key in _SINGLE and values.ndim:
        raise BadInput(f"{key}: all vehicles share this value; give one number, not a list")
    if values.ndim > 1 or not values.size:
        raise BadInput(f"{key}: give one number, or a list with one number for each vehicle")
    low, high = _RANGES.get(key, (SMALLEST, LARGEST))
    inside = (values >= low) & (values <= high)
    if not inside.all():
        first = int(inside.argmin())
        where, wrong = f"{key}[{first}]" if values.ndim else key, values.flat[first]
        hint = " (a linear value, not decibels)" if wrong < 0 and key.startswith(("gain", "noise")) else ""
        raise BadInput(f"{where}: {wrong:g} is out of range; give a number from {low:g} to {high:g}{hint}")
    return values


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """What the AP knows when it plans. A number given for an array stands for every vehicle.

    Arrays by route have the shape (2, K): first to the base station, then through the UAV.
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
    bandwidth_hz: FloatArray
    noise_w: FloatArray
    """Noise power over the vehicle's whole band."""
    p_max_w: FloatArray
    gain_bs: FloatArray
    gain_uav: FloatArray
    """Linear power gains. A route with a gain of 0 (or below `SMALLEST`) cannot be used."""
    relay_delay_s: FloatArray
    latency_s: FloatArray = field(default_factory=lambda: np.zeros(()))
    """Time that a round loses on either route, as to propagation."""
    extra_samples: FloatArray = field(default_factory=lambda: np.zeros(()))
    """Processed once in each round, beside the `samples` of each step."""
    max_relayed: int | None = None

    def __post_init__(self) -> None:
        keys = [each.name for each in fields(self) if each.name != "max_relayed"]
        given = {key: checked(key, getattr(self, key)) for key in keys}
        lists = {key: len(values) for key, values in given.items() if values.ndim}
        first, count = next(iter(lists.items()), ("", 1))
        for key, length in lists.items():
            if length != count:
                raise BadInput(
                    f"{key}: a list of {length}, but {first} is a list of {count}; "
                    "give one number for each vehicle, or a single number for all"
                )
        for key, values in given.items():
            value = float(values) if key in _SINGLE else np.broadcast_to(values, count)
            object.__setattr__(self, key, value)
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

    @cached_property
    def nats_per_hz(self) -> FloatArray:
        """An upload's airtime times ln(1 + SNR)."""
        return self.payload_bits * LN2 / self.bandwidth_hz

    @cached_property
    def noise_over_gain_w(self) -> FloatArray:
        """By route: the transmit power that gives an SNR of 1."""
        return self.noise_w / np.maximum(np.stack([self.gain_bs, self.gain_uav]), SMALLEST)

    @cached_property
    def delay_s(self) -> FloatArray:
        """By route: the time that a round takes beside computing and airtime."""
        return np.stack([self.latency_s, self.latency_s + self.relay_delay_s])

    @cached_property
    def least_airtime_s(self) -> FloatArray:
        """By route: an upload's airtime at full power, infinite where the route cannot be used."""
        usable = np.stack([self.gain_bs, self.gain_uav]) >= SMALLEST
        return np.where(usable, self.nats_per_hz / np.log1p(self.p_max_w / self.noise_over_gain_w), np.inf)
