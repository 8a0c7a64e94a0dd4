"""The model written out plainly, apart from the optimiser, and problems to try it on."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ap_server.energy import DeadlineTooShort, Problem, shortest_deadline, solve

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())


def whole_rounds(problem, steps):
    exact = problem.a / -math.expm1(-steps / problem.v * math.log(2))
    return max(math.floor(problem.a) + 1, math.ceil(exact - 1e-9))


def one_round(problem, steps, cpu_hz, power_w, via_uav):
    """Each vehicle's computing time, radio time, computing energy and radio energy."""
    snr = power_w * np.where(via_uav, problem.gain_uav, problem.gain_bs) / problem.noise_w
    airtime = problem.payload_bits * math.log(2) / (problem.bandwidth_hz * np.log1p(snr))
    cycles = problem.cycles_per_sample * (steps * problem.samples + problem.extra_samples)
    radio_s = airtime + problem.latency_s + via_uav * problem.relay_delay_s
    return np.array([cycles / cpu_hz, radio_s, problem.kappa * cycles * cpu_hz**2, power_w * airtime])


def assert_feasible(problem, plan, continuous):
    steps = plan.local_steps
    assert plan.eta == pytest.approx(2 ** (-steps / problem.v))
    if continuous:
        assert plan.rounds == pytest.approx(problem.a / -math.expm1(-steps / problem.v * math.log(2)))
    else:
        assert isinstance(steps, int) and steps >= 1
        assert plan.rounds == pytest.approx(whole_rounds(problem, steps), rel=1e-14)
    assert np.all((plan.cpu_hz > 0) & (plan.cpu_hz <= problem.f_max_hz))
    assert np.all((plan.power_w > 0) & (plan.power_w <= problem.p_max_w))
    assert problem.max_relayed is None or plan.via_uav.sum() <= problem.max_relayed
    totals = plan.rounds * one_round(problem, steps, plan.cpu_hz, plan.power_w, plan.via_uav)
    assert totals[:2].sum(axis=0).max() <= problem.deadline_s * (1 + 1e-14)
    np.testing.assert_allclose([plan.compute_s, plan.radio_s, plan.compute_j, plan.radio_j], totals, 1e-10)
    assert plan.energy_j == pytest.approx(totals[2:].sum(), rel=1e-10, abs=0)


def energy_j(problem, method="optimal", continuous=False):
    """The energy of the method's plan once it has been checked, or infinity if there is none."""
    try:
        plan = solve(problem, method, continuous)
    except DeadlineTooShort as error:
        assert error.shortest_deadline_s > problem.deadline_s
        return math.inf
    assert_feasible(problem, plan, continuous)
    return plan.energy_j


def random_problem(seed, most_vehicles=8):
    """Unequal bands and delays, some closed routes, often a cap, and a deadline from tight to loose."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, most_vehicles + 1))

    def spread(low, high, size=count):
        return np.exp(rng.uniform(np.log(low), np.log(high), size))

    bandwidth_hz = spread(1e5, 5e6)
    problem = Problem(
        deadline_s=1,
        a=spread(0.5, 300, None),
        v=spread(0.5, 40, None),
        samples=spread(50, 2000).round(),
        cycles_per_sample=spread(1e3, 3e4),
        kappa=spread(1e-29, 1e-27, None),
        f_max_hz=spread(5e8, 3e9),
        payload_bits=spread(1e3, 1e6),
        bandwidth_hz=bandwidth_hz,
        noise_w=4e-21 * bandwidth_hz,
        p_max_w=spread(0.01, 0.5),
        gain_bs=spread(1e-14, 1e-10),
        gain_uav=spread(1e-14, 1e-9) * (rng.random(count) > 0.1),
        relay_delay_s=spread(1e-4, 0.3),
        max_relayed=int(rng.integers(count + 1)) if rng.random() < 0.5 else None,
        latency_s=spread(1e-6, 0.1) * (rng.random() < 0.3),
        extra_samples=spread(10, 20_000) * (rng.random() < 0.3),
    )
    return replace(problem, deadline_s=shortest_deadline(problem).deadline_s * (1 + spread(1e-4, 100, None)))
