"""One round in which each vehicle has a band of its own, for many candidates at once."""

from dataclasses import replace

import numpy as np

from airloom_core.arrays import FloatArray
from ap_server.energy.problem import Problem
from ap_server.energy.results import Round
from ap_server.energy.routes import cheapest_routes, fastest_routes, taken
from ap_server.energy.split import Split, Splitter, flat_out_s


def within_batteries(problem: Problem, split: Split, rounds: FloatArray) -> Split:
    """The split without the routes on which a battery would not last for each candidate's `rounds`."""
    if problem.battery_j is None:
        return split
    fits = split.fits & (split.energy_j <= problem.allowance_j(rounds[:, None]))
    return replace(split, fits=fits, energy_j=np.where(fits, split.energy_j, np.inf))


def private_rounds(
    problem: Problem, steps: FloatArray, round_s: FloatArray, rounds: FloatArray, splitter: Splitter
) -> Round:
    """The cheapest round of each of S candidates. Where none fits, vehicles run flat out."""
    split = within_batteries(problem, splitter(problem, steps, round_s), rounds)
    station = cheapest_routes(split.energy_j, problem.max_relayed)
    fits = taken(split.fits, station).all(axis=-1)
    cpu_hz, power_w, airtime_s = (taken(x, station) for x in (split.cpu_hz, split.power_w, split.airtime_s))
    if not fits.all():
        late = ~fits
        station[late] = fastest_routes(flat_out_s(problem, steps[late]), problem.max_relayed)
        cpu_hz[late], power_w[late] = problem.f_max_hz, problem.p_max_w
        airtime_s[late] = taken(problem.least_airtime_s, station[late])
    cycles = problem.cycles(steps)
    return Round(
        fits=np.asarray(fits),
        cpu_hz=cpu_hz,
        power_w=power_w,
        bandwidth_hz=np.full(cycles.shape, problem.own_band_hz),
        station=station,
        via_uav=station > 0,
        compute_s=cycles / cpu_hz,
        radio_s=airtime_s + taken(problem.delay_s, station),
        compute_j=problem.kappa * cycles * cpu_hz**2,
        radio_j=power_w * airtime_s,
    )


def private_room(problem: Problem, splitter: Splitter, steps: float, round_s: float, rounds: float) -> float:
    """1 if the round fits the time and the batteries, and −1 if not."""
    split = splitter(problem, np.array([steps]), np.array([round_s]))
    energy_j = within_batteries(problem, split, np.array([rounds])).energy_j
    return 1 if np.isfinite(taken(energy_j, cheapest_routes(energy_j, problem.max_relayed))).all() else -1
