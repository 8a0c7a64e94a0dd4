"""The shared band written out plainly and solved by scipy for every choice of routes, and problems to try."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize

from ap_server.energy import DeadlineTooShort, Problem, shortest_deadline, solve
from tests.energy.reference import whole_rounds


def costs(problem, steps, cpu_hz, power_w, band_hz, station):
    """Each vehicle's computing time, airtime, delay and energy in one round."""
    each, gains = np.arange(problem.vehicles), np.vstack([problem.gain_bs, problem.gain_uav])
    relay_s = np.broadcast_to(problem.relay_delay_s, gains[1:].shape)[station - 1, each]
    noise_w = problem.noise_w * band_hz / (problem.total_bandwidth_hz or problem.bandwidth_hz)
    rate = band_hz * np.log1p(power_w * gains[station, each] / noise_w) / math.log(2)
    cycles = problem.cycles_per_sample * (steps * problem.samples + problem.extra_samples)
    airtime_s = problem.payload_bits / rate
    energy_j = problem.kappa * cycles * cpu_hz**2 + power_w * airtime_s
    return cycles / cpu_hz, airtime_s, problem.latency_s + relay_s * (station > 0), energy_j


def assert_within_limits(problem, found, steps, round_s, rounds, in_turn=False):
    """Checks a round or a plan against the model, and returns the energy of one round."""
    compute_s, airtime_s, delay_s, energy_j = costs(
        problem, steps, found.cpu_hz, found.power_w, found.bandwidth_hz, found.station
    )
    time_s = compute_s.max() + airtime_s.sum() + delay_s if in_turn else compute_s + airtime_s + delay_s
    assert time_s.max() <= round_s * (1 + 1e-14)
    assert np.all(found.cpu_hz <= problem.f_max_hz) and np.all(found.power_w <= problem.p_max_w)
    if problem.total_bandwidth_hz:
        used_hz = found.bandwidth_hz.max() if in_turn else found.bandwidth_hz.sum()
        assert used_hz <= problem.total_bandwidth_hz * (1 + 1e-14)
    assert problem.battery_j is None or np.all(rounds * energy_j <= problem.battery_j * (1 + 1e-12))
    assert problem.max_relayed is None or found.via_uav.sum() <= problem.max_relayed
    assert found.via_uav.tolist() == (found.station > 0).tolist()
    return energy_j.sum()


def checked_j(problem, method="optimal", continuous=False):
    """The energy of the method's plan once it has been checked, or infinity if there is none."""
    try:
        plan = solve(problem, method, continuous)
    except DeadlineTooShort as error:
        assert error.shortest_deadline_s > problem.deadline_s
        return math.inf
    round_s, in_turn = problem.deadline_s / plan.rounds, method == "in_turn"
    round_j = assert_within_limits(problem, plan, plan.local_steps, round_s, plan.rounds, in_turn)
    assert plan.energy_j == pytest.approx(plan.rounds * round_j, rel=1e-9, abs=0)
    assert plan.time_s <= problem.deadline_s * (1 + 1e-14)
    return plan.energy_j


def all_routes(problem):
    gains = np.vstack([problem.gain_bs, problem.gain_uav])
    for station in map(np.array, product(*(np.flatnonzero(own) for own in gains.T))):
        if problem.max_relayed is None or (station > 0).sum() <= problem.max_relayed:
            yield station


def slsqp_round_j(problem, steps, round_s, rounds, in_turn=False):
    """The least energy of one round over all routes, in the logarithms of speeds, powers and bands."""
    count, total_hz = problem.vehicles, problem.total_bandwidth_hz
    band_hz = np.full(count, total_hz) if total_hz else problem.bandwidth_hz
    top, shares = np.array([problem.f_max_hz, problem.p_max_w, band_hz]), total_hz and not in_turn
    allowance_j = 1e30 if problem.battery_j is None else np.minimum(problem.battery_j / rounds, 1e30)

    def terms(z, station):
        cpu_hz, power_w, band_hz = top * np.exp(z.reshape(3, count))
        compute_s, airtime_s, delay_s, energy_j = costs(problem, steps, cpu_hz, power_w, band_hz, station)
        time_s = compute_s + (airtime_s.sum() + delay_s.max() if in_turn else airtime_s + delay_s)
        used = np.r_[time_s / round_s, energy_j / allowance_j, band_hz.sum() / total_hz if shares else 0.5]
        return np.log(energy_j.sum()), -np.log(used)

    least_j = math.inf
    for station in all_routes(problem):
        if terms(np.zeros(3 * count), station)[1][:count].min() < 0:  # late even with the whole band
            continue
        result = minimize(
            lambda z, station: terms(z, station)[0],
            np.r_[np.full(2 * count, -0.1), np.full(count, -math.log(count) if shares else 0)],
            args=(station,),
            method="SLSQP",
            bounds=[(-25, 0)] * 2 * count + [(-25 if shares else 0, 0)] * count,
            constraints={"type": "ineq", "fun": lambda z, station: terms(z, station)[1], "args": (station,)},
            options={"ftol": 1e-11, "maxiter": 200},
        )
        if terms(result.x, station)[1].min() > -1e-9:
            least_j = min(least_j, math.exp(result.fun))
    return least_j


def slsqp_j(problem, in_turn=False):
    """The least energy of the integer problem, over every number of steps that lowers the rounds."""
    fewest_steps = {whole_rounds(problem, steps): steps for steps in range(int(60 * problem.v), 0, -1)}
    return min(
        rounds * slsqp_round_j(problem, steps, problem.deadline_s / rounds, rounds, in_turn)
        for rounds, steps in fewest_steps.items()
    )


def random_problem(seed, most_vehicles=3, shared=True):
    """Unlike vehicles, one or two UAVs, long relay delays, often a cap or tight batteries, and little slack."""
    rng = np.random.default_rng(seed)
    count, uavs = int(rng.integers(2, most_vehicles + 1)), int(rng.integers(1, 3))

    def spread(low, high, size=count):
        return np.exp(rng.uniform(np.log(low), np.log(high), size))

    band_hz = spread(1e4, 2e6, None) * (count if shared else 1)
    problem = Problem(
        deadline_s=1,
        a=spread(2, 12, None),
        v=spread(0.5, 4, None),
        samples=spread(50, 2000).round(),
        cycles_per_sample=spread(1e3, 5e4),
        kappa=spread(1e-29, 1e-27),
        f_max_hz=spread(5e8, 3e9),
        payload_bits=spread(1e4, 1e6),
        **{"total_bandwidth_hz" if shared else "bandwidth_hz": band_hz},
        noise_w=4e-21 * band_hz,
        p_max_w=spread(0.005, 0.5),
        gain_bs=spread(1e-15, 1e-11),
        gain_uav=spread(1e-14, 1e-10, (uavs, count)) * (rng.random((uavs, count)) > 0.1),
        relay_delay_s=spread(1e-3, 1, (uavs, 1)) * np.ones(count),
        max_relayed=int(rng.integers(1, count)) if rng.random() < 0.5 else None,
        latency_s=spread(1e-6, 0.1, None) * (rng.random() < 0.3),
        extra_samples=spread(10, 20_000) * (rng.random() < 0.3),
    )
    problem = replace(
        problem, deadline_s=shortest_deadline(problem).deadline_s * (1 + spread(1e-3, 10, None))
    )
    if rng.random() < 0.5:
        plan = solve(problem)
        battery_j = (plan.compute_j + plan.radio_j) * spread(0.8, 1.1)
        problem = replace(problem, battery_j=np.where(rng.random(count) < 0.5, battery_j, np.inf))
    return problem
