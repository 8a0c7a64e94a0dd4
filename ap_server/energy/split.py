"""How each vehicle best splits a round between computing and sending, on each route.

With c cycles, b = bits·ln2/B, N = noise/gain and u = ln(1 + SNR), a round takes c/f + b/u and costs
κ·c·f² + N·(eᵘ−1)·b/u. A second more saves 2κf³ if spent computing and N·g(u) if spent sending, where
g(u) = (u−1)eᵘ + 1. The split is convex, so it is best where the two savings are equal, or at f_max or p_max.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from airloom_core.arrays import BoolArray, FloatArray
from ap_server.energy.problem import LARGEST, Problem

ROUNDING = 1 + 1e-15
"""A time may pass its limit by this factor, so that a deadline computed from a plan admits that plan."""

RESERVE = 1e-12  # share of the time left unused, so that rounding never breaks a deadline
LONGEST_S = 1e4 * LARGEST  # above any deadline over the fewest rounds, which may be less than one
_CACHE_SIZED = 8192  # splits solved together


@dataclass(frozen=True)
class Split:
    """One round for each route, candidate and vehicle: shape (stations, S, K). Flat out where it does not fit."""

    fits: BoolArray
    cpu_hz: FloatArray
    power_w: FloatArray
    airtime_s: FloatArray
    energy_j: FloatArray
    """Infinite where the round does not fit."""
    price_w: FloatArray
    """The energy that one more second would save: the deadline's Lagrange multiplier."""


Splitter = Callable[[Problem, FloatArray, FloatArray], Split]
"""From S counts of local steps, and the time per round for each, to their splits."""


def flat_out_s(problem: Problem, steps: FloatArray) -> FloatArray:
    """The length of a round at f_max and p_max, shape (stations, S, K)."""
    compute_s = problem.cycles(steps) / problem.f_max_hz
    return compute_s + (problem.least_airtime_s + problem.delay_s)[:, None]


def flat_out_split(problem: Problem, steps: FloatArray, round_s: FloatArray) -> Split:
    """Every vehicle at f_max and p_max, however much time there is."""
    fits = flat_out_s(problem, steps) <= np.minimum(round_s, LONGEST_S)[:, None] * ROUNDING
    cpu_hz, power_w, airtime_s, price_w = np.zeros((4, *fits.shape))
    cpu_hz[:] = problem.f_max_hz
    power_w[:] = problem.p_max_w
    airtime_s[:] = problem.least_airtime_s[:, None]
    compute_j = problem.kappa * problem.cycles(steps) * problem.f_max_hz**2
    energy_j = np.where(fits, compute_j + power_w * airtime_s, np.inf)
    return Split(fits, cpu_hz, power_w, airtime_s, energy_j, price_w)


def cheapest_split(problem: Problem, steps: FloatArray, round_s: FloatArray) -> Split:
    """The f and p of least energy, which use all the time there is."""
    split = flat_out_split(problem, steps, round_s)
    usable_s = np.minimum(round_s, LONGEST_S) * (1 - RESERVE)
    fitting = np.nonzero(split.fits)
    all_cycles = problem.cycles(steps)
    for start in range(0, len(fitting[0]), _CACHE_SIZED):
        at = route, row, k = tuple(index[start : start + _CACHE_SIZED] for index in fitting)
        cycles = all_cycles[row, k]
        kappa = problem.kappa[k]
        f_max = problem.f_max_hz[k]
        nats = problem.nats_per_hz[k]
        noise_w = problem.noise_over_gain_w[route, k]
        least_airtime_s = problem.least_airtime_s[route, k]
        least_compute_s = cycles / f_max
        budget_s = np.maximum(usable_s[row] - problem.delay_s[route, k], least_airtime_s + least_compute_s)
        # Computing is left a sliver of its own: its time is a difference, which must not round to nothing.
        aim_s = budget_s * (1 - RESERVE)
        u = _balance(
            nats / aim_s,
            cycles / aim_s * np.cbrt(2 * kappa / noise_w),
            lowest=nats / np.maximum(aim_s - least_compute_s, least_airtime_s),
            highest=nats / least_airtime_s,
        )
        airtime_s = nats / u
        cpu_hz = np.minimum(cycles / np.maximum(budget_s - airtime_s, least_compute_s), f_max)
        power_w = np.minimum(noise_w * np.expm1(u), problem.p_max_w[k])
        cycle_j = kappa * cpu_hz**2
        split.cpu_hz[at], split.power_w[at], split.airtime_s[at] = cpu_hz, power_w, airtime_s
        split.energy_j[at] = cycles * cycle_j + power_w * airtime_s
        split.price_w[at] = np.maximum(2 * cycle_j * cpu_hz, noise_w * _saving(u)[0])
    return split


def _saving(u: FloatArray) -> tuple[FloatArray, FloatArray]:
    """g(u), and g/(u·g′). The latter tends to ½ as u falls, where the plain formula for g would cancel."""
    safe = np.maximum(u, 1e-6)
    ratio = (safe + np.expm1(-safe)) / (safe * safe)
    return u * u * np.exp(u) * ratio, ratio


def _balance(send: FloatArray, compute: FloatArray, lowest: FloatArray, highest: FloatArray) -> FloatArray:
    """The u within its limits at which send/u + compute/∛g(u), the share of the time used, is 1.

    The logarithm of that share is convex and falling, so Newton's method climbs to the root from any point
    below it. g(u) ≤ (eᵘ−1)²/2 gives such a point.
    """
    u: FloatArray = np.minimum(np.maximum(lowest, np.log1p(compute * np.sqrt(2 * compute))), highest)
    for _ in range(50):
        saving, ratio = _saving(u)
        sending = send / u
        computing = compute / np.cbrt(saving)
        used = sending + computing
        growth = np.maximum(used * np.log(used) / (sending + computing / (3 * ratio)), 0)
        u, before = np.minimum(u + u * growth, highest), u
        if (u / before).max() < 1 + 1e-7:
            break
    return u
