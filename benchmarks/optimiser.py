"""The energy optimiser against scipy's SLSQP, its growth with K, and each method's energy.

Run: python benchmarks/optimiser.py
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from airloom.optimizing import read_problem
from airloom_core.arrays import BoolArray, FloatArray
from ap_server.energy import METHODS, DeadlineTooShort, Problem, shortest_deadline, solve
from ap_server.energy.problem import LN2
from ap_server.energy.round import taken
from ap_server.energy.search import steps_range


def fleet(vehicles: int, seed: int = 0) -> Problem:
    """Default constants, with data sizes and gains like those of vehicles around the crossing."""
    rng = np.random.default_rng(seed)
    return read_problem(
        {
            "deadline_s": 30,
            "payload_bits": 50_240,
            "samples": rng.integers(100, 800, vehicles),
            "gain_bs": 10 ** rng.uniform(-11.7, -10.4, vehicles),
            "gain_uav": 10 ** rng.uniform(-12.5, -10.4, vehicles),
        }
    )


def cpu_ms(work: Callable[[], float], repeats: int) -> tuple[float, float]:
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

        bounds = [(top - 15, top) for top in self.flat_out] + ([] if whole else [(-3, 6)])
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

    def continuous_j(self, gradients: bool) -> float:
        return self._run(np.r_[self.flat_out, np.log(self.problem.v)], None, gradients)[0]

    def integer_j(self, gradients: bool) -> float:
        """One solve for each whole i that fits and lowers n, each started from the last answer."""
        least, start, fewest = np.inf, self.flat_out, np.inf
        for steps in range(1, int(steps_range(self.problem, continuous=False)[1]) + 1):
            rounds = float(self.problem.rounds(steps))
            if rounds < fewest and self._terms(self.flat_out, steps)[1].min() >= 0:
                energy_j, start = self._run(start, steps, gradients)
                least, fewest = min(least, energy_j), rounds
        return least


def against_slsqp() -> None:
    print(
        "K=10, medians over 5 fleets\nproblem     SLSQP gradients  Airloom ms  SLSQP ms   ratio  worst excess"
    )
    for continuous in (False, True):
        for gradients in (False, True):
            rows = []
            for problem in (fleet(10, seed) for seed in range(5)):
                peer = Slsqp(problem, solve(problem, continuous=continuous).via_uav)
                ours_ms, ours_j = cpu_ms(partial(airloom_j, problem, continuous), 21)
                peer_ms, peer_j = cpu_ms(
                    partial(peer.continuous_j if continuous else peer.integer_j, gradients), 1
                )
                rows.append((ours_ms, peer_ms, peer_ms / ours_ms, peer_j / ours_j - 1))
            ours_ms, peer_ms, ratio, _ = np.median(rows, axis=0)
            print(
                f"{'continuous' if continuous else 'integer':12}{'exact' if gradients else 'differences':15}"
                f"{ours_ms:12.2f}{peer_ms:10.1f}{ratio:8.1f}{max(row[3] for row in rows):14.1e}"
            )


def growth() -> None:
    print("\n      K  integer ms  µs/vehicle  continuous ms  µs/vehicle")
    for count in (10, 100, 1000, 10_000, 100_000):
        problem, repeats = fleet(count), max(1, min(21, 10_000 // count))
        whole, relaxed = (cpu_ms(partial(airloom_j, problem, kind), repeats)[0] for kind in (False, True))
        print(
            f"{count:7}{whole:12.1f}{1e3 * whole / count:12.1f}{relaxed:15.1f}{1e3 * relaxed / count:12.1f}"
        )


def methods(cases: int = 450) -> None:
    """Random fleets of 10 with varied constants, and deadlines of 1.05 to 30 times the shortest."""
    rng = np.random.default_rng(0)
    ratios: dict[str, list[float]] = {method: [] for method in METHODS}
    for seed in range(cases):
        low, high = np.log([[20, 3, 1e-29, 1e4, 1e-4, 1.05], [200, 35, 1e-27, 1e6, 2e-2, 30]])
        a, v, kappa, bits, delay_s, slack = np.exp(rng.uniform(low, high))
        problem = replace(fleet(10, seed), a=a, v=v, kappa=kappa, payload_bits=bits, relay_delay_s=delay_s)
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
        against_slsqp()
        growth()
        methods()
