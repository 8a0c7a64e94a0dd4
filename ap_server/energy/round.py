"""One round: each vehicle's route, CPU speed and power. A controller asks for one of these every round."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from airloom_core.arrays import BoolArray, FloatArray
from ap_server.energy.problem import Problem
from ap_server.energy.split import Splitter, cheapest_split, flat_out_s


@dataclass(frozen=True, eq=False)
class Round:
    """One round for each candidate. Arrays have the candidates' shape, then one entry per vehicle."""

    fits: BoolArray
    """Per candidate: whether all vehicles finish in time. If not, they run flat out on the fastest routes."""
    cpu_hz: FloatArray
    power_w: FloatArray
    via_uav: BoolArray
    compute_s: FloatArray
    radio_s: FloatArray
    """Airtime plus the relay's delay; infinite for a vehicle that is left with no usable route."""
    compute_j: FloatArray
    radio_j: FloatArray

    @property
    def energy_j(self) -> FloatArray:
        """Per candidate: the energy of all vehicles, whether the round fits or not."""
        return np.asarray((self.compute_j + self.radio_j).sum(axis=-1))

    @property
    def time_s(self) -> FloatArray:
        """Per candidate: the time of the slowest vehicle."""
        return np.asarray((self.compute_s + self.radio_s).max(axis=-1))


def cheapest_round(
    problem: Problem, local_steps: ArrayLike, round_s: ArrayLike, splitter: Splitter = cheapest_split
) -> Round:
    """The round of least energy with `local_steps` (above 0) in `round_s`. The two broadcast together.

    The problem's deadline, a and v play no part.
    """
    steps, limit_s = np.broadcast_arrays(np.asarray(local_steps, float), np.asarray(round_s, float))
    shape, steps = steps.shape, steps.ravel()
    split = splitter(problem, steps, limit_s.ravel())
    via_uav = cheapest_routes(split.energy_j, problem.max_relayed)
    fits = np.where(via_uav, split.fits[1], split.fits[0]).all(axis=-1)
    cpu_hz, power_w, airtime_s = (taken(x, via_uav) for x in (split.cpu_hz, split.power_w, split.airtime_s))
    if not fits.all():
        late = ~fits
        via_uav[late] = fastest_routes(flat_out_s(problem, steps[late]), problem.max_relayed)
        cpu_hz[late], power_w[late] = problem.f_max_hz, problem.p_max_w
        airtime_s[late] = taken(problem.least_airtime_s, via_uav[late])
    cycles, each = problem.cycles(steps), (*shape, problem.vehicles)
    return Round(
        fits=fits.reshape(shape),
        cpu_hz=cpu_hz.reshape(each),
        power_w=power_w.reshape(each),
        via_uav=via_uav.reshape(each),
        compute_s=(cycles / cpu_hz).reshape(each),
        radio_s=(airtime_s + taken(problem.delay_s, via_uav)).reshape(each),
        compute_j=(problem.kappa * cycles * cpu_hz**2).reshape(each),
        radio_j=(power_w * airtime_s).reshape(each),
    )


def fastest_round(problem: Problem, local_steps: ArrayLike) -> Round:
    """The round at f_max and p_max that ends soonest. Its `time_s` is the least that any round fits in."""
    return cheapest_round(problem, local_steps, 0.0)


def priced_round(
    problem: Problem, local_steps: float, cpu_hz: ArrayLike, power_w: ArrayLike, via_uav: ArrayLike
) -> Round:
    """What a round costs with the given speeds, powers and routes."""
    speed, power = (np.full(problem.vehicles, values, np.float64) for values in (cpu_hz, power_w))
    routes = np.full(problem.vehicles, via_uav, bool)
    cycles = problem.cycles(local_steps)
    airtime_s = problem.nats_per_hz / np.log1p(power / taken(problem.noise_over_gain_w, routes))
    return Round(
        fits=np.array(True),
        cpu_hz=speed,
        power_w=power,
        via_uav=routes,
        compute_s=cycles / speed,
        radio_s=airtime_s + taken(problem.delay_s, routes),
        compute_j=problem.kappa * cycles * speed**2,
        radio_j=power * airtime_s,
    )


def taken(by_route: FloatArray, via_uav: BoolArray) -> FloatArray:
    """Each vehicle's value on the route that it takes."""
    return np.asarray(np.where(via_uav, by_route[1], by_route[0]))


def cheapest_routes(energy_j: FloatArray, max_relayed: int | None) -> BoolArray:
    """Who goes through the UAV for the least total: all who save by it or, under a cap, who save most."""
    gains = energy_j[1] < energy_j[0]
    saving_j = np.subtract(energy_j[0], energy_j[1], out=np.zeros(gains.shape), where=gains)
    return _admitted(saving_j, max_relayed)


def fastest_routes(time_s: FloatArray, max_relayed: int | None) -> BoolArray:
    """Who goes through the UAV for the shortest round: all who gain by it or, under a cap, the slowest."""
    return _admitted(np.where(time_s[1] < time_s[0], time_s[0], 0), max_relayed)


def _admitted(claim: FloatArray, places: int | None) -> BoolArray:
    """The largest positive claims along the last axis, at most `places` of them."""
    admitted = claim > 0
    if places is not None and places < claim.shape[-1]:
        np.put_along_axis(admitted, np.argpartition(-claim, places)[..., places:], False, axis=-1)
    return admitted
