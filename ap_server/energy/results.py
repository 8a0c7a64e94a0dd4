"""What the optimiser returns: a `Round`, or the `Plan` of a whole run."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike

from airloom_core.arrays import BoolArray, FloatArray, IntArray
from ap_server.energy.problem import LN2, Problem
from ap_server.energy.routes import taken


@dataclass(frozen=True, eq=False)
class PerVehicle:
    """What each vehicle does, and what that costs."""

    cpu_hz: FloatArray
    power_w: FloatArray
    bandwidth_hz: FloatArray
    station: IntArray
    """0 is the base station, and 1 the first UAV."""
    via_uav: BoolArray
    compute_s: FloatArray
    radio_s: FloatArray
    """Airtime plus the relay's delay; infinite for a vehicle that is left with no usable route."""
    compute_j: FloatArray
    radio_j: FloatArray


PER_VEHICLE = tuple(field.name for field in fields(PerVehicle))


@dataclass(frozen=True, eq=False)
class Round(PerVehicle):
    """One round for each candidate. Arrays have the candidates' shape, then one entry per vehicle."""

    fits: BoolArray
    """Per candidate: whether all vehicles keep to the time and to their batteries."""

    @property
    def energy_j(self) -> FloatArray:
        """Per candidate: the energy of all vehicles, whether the round fits or not."""
        return np.asarray((self.compute_j + self.radio_j).sum(axis=-1))

    @property
    def time_s(self) -> FloatArray:
        """Per candidate: the time of the slowest vehicle."""
        return np.asarray((self.compute_s + self.radio_s).max(axis=-1))


@dataclass(frozen=True, eq=False)
class Plan(PerVehicle):
    """Arrays have one entry per vehicle. Times and energies are totals over all rounds."""

    eta: float
    local_steps: float
    rounds: float
    """Both counts are of type int, unless the problem solved was the continuous one."""
    gap: float = 0.0
    """The share of the energy that other choices open to the method might still save; 0 if proved none."""

    @property
    def energy_j(self) -> float:
        """The energy of all vehicles."""
        return float((self.compute_j + self.radio_j).sum())

    @property
    def lower_bound_j(self) -> float:
        """No choice open to the method costs less."""
        return self.energy_j * (1 - self.gap)

    @property
    def time_s(self) -> float:
        """The time of the slowest vehicle."""
        return float((self.compute_s + self.radio_s).max())


def repeated(problem: Problem, each: Round, steps: float, continuous: bool, gap: float = 0.0) -> Plan:
    """The plan that repeats one round as often as its local steps need."""
    rounds = float(problem.rounds(steps, continuous))
    totals = {name: rounds * getattr(each, name) for name in ("compute_s", "radio_s", "compute_j", "radio_j")}
    return Plan(
        eta=problem.eta(steps),
        local_steps=steps if continuous else int(steps),
        rounds=rounds if continuous else int(rounds),
        gap=gap,
        **{name: getattr(each, name) for name in PER_VEHICLE} | totals,
    )


def priced_round(
    problem: Problem,
    local_steps: ArrayLike,
    cpu_hz: ArrayLike,
    power_w: ArrayLike,
    station: ArrayLike,
    bandwidth_hz: ArrayLike | None = None,
) -> Round:
    """What a round costs with the given speeds, powers, stations and bands. True stands for the first UAV.

    Without `bandwidth_hz`, each vehicle has its own band, or an equal part of a shared one. The round fits
    if it keeps to the batteries and to the shared band.
    """
    cycles = problem.cycles(local_steps)
    band_hz = problem.own_band_hz if bandwidth_hz is None else bandwidth_hz
    speed, power, band = (np.full(cycles.shape, values, np.float64) for values in (cpu_hz, power_w, band_hz))
    stations = problem.checked_stations(np.full(cycles.shape, station))
    noise_w = taken(problem.noise_over_gain_w, stations) * (band / problem.own_band_hz)
    airtime_s = problem.payload_bits * LN2 / band / np.log1p(power / noise_w)
    compute_j = problem.kappa * cycles * speed**2
    radio_j = power * airtime_s
    fits = (compute_j + radio_j <= problem.allowance_j(1)).all(axis=-1)
    if problem.total_bandwidth_hz is not None:
        fits &= band.sum(axis=-1) <= problem.total_bandwidth_hz * (1 + 1e-12)
    return Round(
        fits=np.asarray(fits),
        cpu_hz=speed,
        power_w=power,
        bandwidth_hz=band,
        station=stations,
        via_uav=stations > 0,
        compute_s=cycles / speed,
        radio_s=airtime_s + taken(problem.delay_s, stations),
        compute_j=compute_j,
        radio_j=radio_j,
    )
