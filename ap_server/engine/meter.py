"""The meter: what a round cost, from the computing and the transfers that really took place."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Array, BoolArray, FloatArray, IntArray
from airloom_core.rows import dtype_of
from airloom_core.world.fleet import Fleet


class Computing(NamedTuple):
    """The columns of an array with a row for each stretch of a device's work."""

    device: int = 0
    cpu_hz: float = 0.0
    samples: float = 0.0
    """Over all steps."""
    seconds: float = 0.0


COMPUTING = dtype_of(Computing)


class Costs(NamedTuple):
    """Arrays with an entry for every device."""

    compute_s: FloatArray
    radio_s: FloatArray
    compute_j: FloatArray
    radio_j: FloatArray


@dataclass(frozen=True)
class Outcome:
    """What came of a round. Arrays other than `devices` have an entry for every device of the scenario."""

    round: int
    start_s: float
    duration_s: float
    devices: IntArray
    """The devices that had orders."""
    delivered: BoolArray
    """Whose upload was used."""
    arrival_s: FloatArray
    """When it arrived; NaN for the others."""
    staleness: IntArray
    """How many steps the AP had taken since it sent the model that a delivered update came from."""
    loss: FloatArray
    """A delivering device's mean loss on its own samples, at the weights that it was sent; NaN for the others."""
    loss_rms: FloatArray
    """The root mean square of those samples' losses."""
    compute_s: FloatArray
    radio_s: FloatArray
    compute_j: FloatArray
    radio_j: FloatArray
    accuracy: float = math.nan
    """The global model's held-out accuracy at its last evaluation; NaN before the first, and for regression."""
    held_out_loss: float = math.nan

    @property
    def energy_j(self) -> FloatArray:
        return self.compute_j + self.radio_j


def computing_j(fleet: Fleet, devices: IntArray, samples: FloatArray, cpu_hz: FloatArray) -> FloatArray:
    """A cycle costs κf²."""
    return np.asarray(fleet.kappa[devices] * fleet.cycles_per_sample[devices] * samples * cpu_hz**2)


def radio_j(transfers: Array) -> FloatArray:
    return np.asarray(transfers["power_w"] * transfers["airtime_s"])


def costs_of_each(fleet: Fleet, computing: Array, transfers: Array) -> Costs:
    """Costs with an entry for each row of `computing` and of `transfers`, and not for each device."""
    joules = computing_j(fleet, computing["device"], computing["samples"], computing["cpu_hz"])
    return Costs(computing["seconds"], transfers["airtime_s"], joules, radio_j(transfers))


def meter(fleet: Fleet, computing: Array, transfers: Array) -> Costs:
    owners = (computing["device"], transfers["device"]) * 2
    each = costs_of_each(fleet, computing, transfers)
    sums = (
        np.bincount(devices, values, len(fleet.kappa)) for devices, values in zip(owners, each, strict=True)
    )
    return Costs(*(values.astype(float, copy=False) for values in sums))
