"""The energy optimiser against scipy's SLSQP, its growth with K, and each method's energy.

Each part runs for private bands and for one shared band.

Run: python benchmarks/optimiser.py
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TypeVar

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from airloom.optimizing import read_problem
from airloom_core.arrays import BoolArray, FloatArray
from ap_server.energy import (
    METHODS,
    SHARED_BAND_METHODS,
    DeadlineTooShort,
    Problem,
    cheapest_round,
    fastest_round,
    shortest_deadline,
    solve,
)
from ap_server.energy.problem import LN2
from ap_server.energy.routes import taken
from ap_server.energy.search import steps_range

Result = TypeVar("Result")

TIMED_SEEDS = range(1000, 1030)
"""The fleets that are timed. None of them was used to tune the optimiser."""

SHARE_HZ = 1e5
"""A shared band is this wide for each vehicle: narrow enough that its division matters."""


def fleet(vehicles: int, seed: int = 0, shared: bool = False) -> Problem:
    """Default constants, with data sizes and gains like those of vehicles around the crossing."""
    rng = np.random.default_rng(seed)
    return read_problem(
        {
            "deadline_s": 30,
            "payload_bits": 50_240,
            "samples": rng.integers(100, 800, vehicles),
            "gain_bs": 10 ** rng.uniform(-11.7, -10.4, vehicles),
            "gain_uav": 10 ** rng.uniform(-12.5, -10.4, vehicles),
            "total_bandwidth_hz": SHARE_HZ * vehicles if shared else None,
        }
    )


def cpu_ms(work: Callable[[], Result], repeats: int) -> tuple[float, Result]:
    """The median CPU time of `work`, and its result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return 1e3 * float(np.median(times)), result


def airloom_j(problem: Problem, continuous: bool = False) -> float:
    return solve(replace(problem), continuous=continuous).energy_j  # a fresh copy: nothing is cached


class Slsqp:
    """The problem for SLSQP, in the logarithms of (f, ln(1 + SNR), i), where it is well scaled.

    SLSQP has no binary variables, so it is given the optimal routes for nothing.
    """

    def __init__(self, problem: Problem, via_uav: BoolArray) -> None:
        self.problem, self.count = problem, problem.vehicles
        self.noise_w, self.delay_s = (
            taken(problem.noise_over_gain_w, via_uav),
            via_uav * problem.relay_delay_s,
        )
        self.flat_out = np.log(np.r_[problem.f_max_hz, np.log1p(problem.p_max_w / self.noise_w)])
        self.highest = self.flat_out

    def _terms(self, z: FloatArray, whole: int | None) -> tuple[FloatArray, ...]:
        """The logarithm of the energy, each vehicle's share of time to spare, and the gradients of both."""
        p, values = self.problem, np.exp(z)
        f, u, steps = values[: self.count], values[self.count : 2 * self.count], whole or values[-1]
        rounds, x = p.rounds(steps, continuous=whole is None), steps * LN2 / p.v
        compute_s, air_s = steps * p.cycles_per_step / f, p.nats_per_hz / u
        compute_j, radio_j = p.kappa * f**3 * compute_s, self.noise_w * np.expm1(u) * air_s
        round_j, round_s = compute_j.sum() + radio_j.sum(), compute_s + air_s + self.delay_s
        elasticity, scale = -x / np.expm1(x), rounds / p.deadline_s
        by_u = self.noise_w * np.exp(u) * p.nats_per_hz - radio_j
        gradient = np.concatenate([2 * compute_j, by_u, [compute_j.sum() + elasticity * round_j]]) / round_j
        jacobian = np.column_stack([np.diag(compute_s), np.diag(air_s), -compute_s - elasticity * round_s])
        return (
            np.log(rounds * round_j),
            1 - scale * round_s,
            gradient[: len(z)],
            scale * jacobian[:, : len(z)],
        )

    def _run(self, start: FloatArray, whole: int | None, gradients: bool) -> tuple[float, FloatArray]:
        last: dict[bytes, tuple[FloatArray, ...]] = {}

        def term(index: int, z: FloatArray) -> FloatArray:
            if (key := z.tobytes()) not in last:
                last[key] = self._terms(z, whole)
            return last[key][index]

        bounds = [(top - 15, top) for top in self.highest] + ([] if whole else [(-3, 6)])
        result = minimize(
            partial(term, 0),
            start,
            jac=partial(term, 2) if gradients else None,
            method="SLSQP",
            bounds=bounds,
            constraints={
                "type": "ineq",
                "fun": partial(term, 1),
                "jac": partial(term, 3) if gradients else None,
            },
            options={"ftol": 1e-8, "maxiter": 500},
        )
        return (float(np.exp(result.fun)) if term(1, result.x).min() > -1e-6 else np.inf), result.x

    def _fits(self, steps: int, rounds: float) -> bool:
        return bool(self._terms(self.flat_out, steps)[1].min() >= 0)

    def continuous_j(self, gradients: bool) -> float:
        return self._run(np.r_[self.flat_out, np.log(self.problem.v)], None, gradients)[0]

    def integer_j(self, gradients: bool) -> float:
        """One solve for each whole i that fits and lowers n, each started from the last answer."""
        least, start, fewest = np.inf, self.flat_out, np.inf
        for steps in range(1, int(steps_range(self.problem, continuous=False)[1]) + 1):
            rounds = float(self.problem.rounds(steps))
            if rounds < fewest and self._fits(steps, rounds):
                energy_j, start = self._run(start, steps, gradients)
                least, fewest = min(least, energy_j), rounds
        return least


class SharedSlsqp(Slsqp):
    """The shared band for SLSQP, in the logarithms of (f, p, b, i). It is also told which i can fit."""

    def __init__(self, problem: Problem, via_uav: BoolArray) -> None:
        super().__init__(problem, via_uav)
        self.density, self.total_hz = self.noise_w / problem.own_band_hz, problem.own_band_hz.sum()
        self.flat_out = np.log(np.r_[problem.f_max_hz, problem.p_max_w, problem.own_band_hz])
        self.highest = np.r_[self.flat_out[: 2 * self.count], np.full(self.count, np.log(self.total_hz))]
        steps = np.arange(1, steps_range(problem, continuous=False)[1] + 1)
        self.least_s = fastest_round(problem, steps).time_s

    def _fits(self, steps: int, rounds: float) -> bool:
        return bool(rounds * self.least_s[steps - 1] <= self.problem.deadline_s)

    def _terms(self, z: FloatArray, whole: int | None) -> tuple[FloatArray, ...]:
        p, values = self.problem, np.exp(z)
        (f, power, band), steps = values[: 3 * self.count].reshape(3, -1), whole or values[-1]
        rounds, x = p.rounds(steps, continuous=whole is None), steps * LN2 / p.v
        snr = power / (self.density * band)
        u = np.log1p(snr)
        compute_s, air_s = steps * p.cycles_per_step / f, p.payload_bits * LN2 / (band * u)
        compute_j, radio_j = p.kappa * f**3 * compute_s, power * air_s
        round_j, round_s = compute_j.sum() + radio_j.sum(), compute_s + air_s + self.delay_s
        elasticity, scale, by_power = -x / np.expm1(x), rounds / p.deadline_s, snr / (1 + snr) / u
        by_steps = compute_j.sum() + elasticity * round_j
        gradient = (
            np.r_[2 * compute_j, radio_j * (1 - by_power), radio_j * (by_power - 1), by_steps] / round_j
        )
        blocks = map(np.diag, (compute_s, air_s * by_power, air_s * (1 - by_power)))
        by_time = scale * np.column_stack([*blocks, -compute_s - elasticity * round_s])
        jacobian = np.vstack([by_time, np.r_[np.zeros(2 * self.count), -band / self.total_hz, 0]])
        spare = np.r_[1 - scale * round_s, 1 - band.sum() / self.total_hz]
        return np.log(rounds * round_j), spare, gradient[: len(z)], jacobian[:, : len(z)]


def against_slsqp(shared: bool) -> None:
    """Finite differences make SLSQP so slow that they are timed once, on five fleets."""
    print(
        "K=10, medians over fleets\n"
        "problem     SLSQP gradients  fleets  Airloom ms  SLSQP ms   ratio  worst ratio  worst excess"
    )
    for continuous, gradients in product((False, True), repeat=2):
        rows = []
        for seed in TIMED_SEEDS if gradients else TIMED_SEEDS[:5]:
            problem = fleet(10, seed, shared)
            peer = (SharedSlsqp if shared else Slsqp)(problem, solve(problem, continuous=continuous).via_uav)
            solver = peer.continuous_j if continuous else peer.integer_j
            ours_ms, ours_j = cpu_ms(partial(airloom_j, problem, continuous), 21)
            peer_ms, peer_j = cpu_ms(partial(solver, gradients), 5 if gradients and continuous else 1)
            rows.append((ours_ms, peer_ms, peer_ms / ours_ms, peer_j / ours_j - 1))
        ours_ms, peer_ms, ratio, _ = np.median(rows, axis=0)
        print(
            f"{'continuous' if continuous else 'integer':12}{'exact' if gradients else 'differences':15}"
            f"{len(rows):8}{ours_ms:12.2f}{peer_ms:10.1f}{ratio:8.1f}"
            f"{min(row[2] for row in rows):13.1f}{max(row[3] for row in rows):14.1e}"
        )


def growth(shared: bool) -> None:
    print("\n      K  integer ms  µs/vehicle  continuous ms  µs/vehicle")
    for count in (10, 100, 1000, 10_000, *([] if shared else [100_000])):
        problem, repeats = fleet(count, TIMED_SEEDS[0], shared), max(1, min(21, 10_000 // count))
        whole, relaxed = (cpu_ms(partial(airloom_j, problem, kind), repeats)[0] for kind in (False, True))
        print(
            f"{count:7}{whole:12.1f}{1e3 * whole / count:12.1f}{relaxed:15.1f}{1e3 * relaxed / count:12.1f}"
        )


def one_round() -> None:
    """What a twin's controller asks for in each round."""
    print("\none round on a shared band, 30 candidate step counts\n      K  cheapest ms  fastest ms")
    steps = np.arange(1, 31)
    for count in (10, 100, 1000):
        problem = fleet(count, shared=True)
        cheapest_ms = cpu_ms(partial(cheapest_round, problem, steps, 0.3), 5)[0]
        fastest_ms = cpu_ms(partial(fastest_round, problem, steps), 5)[0]
        print(f"{count:7}{cheapest_ms:13.1f}{fastest_ms:12.1f}")


def methods(shared: bool, cases: int) -> None:
    """Random fleets of 10 with varied constants, and deadlines of 1.05 to 30 times the shortest."""
    rng = np.random.default_rng(0)
    ratios: dict[str, list[float]] = {method: [] for method in (SHARED_BAND_METHODS if shared else METHODS)}
    for seed in range(cases):
        low, high = np.log([[20, 3, 1e-29, 1e4, 1e-4, 1.05], [200, 35, 1e-27, 1e6, 2e-2, 30]])
        a, v, kappa, bits, delay_s, slack = np.exp(rng.uniform(low, high))
        problem = replace(
            fleet(10, seed, shared), a=a, v=v, kappa=kappa, payload_bits=bits, relay_delay_s=delay_s
        )
        problem = replace(problem, deadline_s=slack * shortest_deadline(problem).deadline_s)
        least_j = solve(problem).energy_j
        for method, found in ratios.items():
            with suppress(DeadlineTooShort):
                found.append(solve(problem, method).energy_j / least_j)
    print(f"\nenergy ÷ optimum, {cases} integer problems\nmethod       feasible   median     worst")
    for method, found in ratios.items():
        print(f"{method:12}{len(found):9}{np.median(found):9.3f}{max(found):10.2f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        for shared in (False, True):
            print(f"\n== {'One shared band' if shared else 'Private bands'} ==")
            against_slsqp(shared)
            growth(shared)
            methods(shared, 100 if shared else 450)
        one_round()
