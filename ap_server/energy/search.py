"""Branch and bound over the local steps i, the one variable that all vehicles share.

Route switches give energy several minima in i, so no local search will do. Bounds rest on two facts: energy
and time rise with both the rounds n and the total steps n·i, and both of those are convex in i.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from airloom_core.arrays import FloatArray
from ap_server.energy.problem import LN2, ROUNDS_SLACK, Problem

_NARROWEST = 1e-13  # relative width at which a continuous interval counts as a point
_ENUMERATED = 4096  # candidates × vehicles below which trying every whole i beats bounding
_PER_PASS = 256  # candidates × vehicles that cost about as much as numpy's overhead on one pass
_IN_MEMORY = 65_536  # candidates × vehicles evaluated at once
# The intervals of whole, or of continuous, i that `bounded_search` looks at before it turns to a local search.
_MOST_WHOLE_BOUNDS, _MOST_CONTINUOUS_BOUNDS = 5000, 400


@dataclass(frozen=True)
class Floor:
    """Points (total steps, rounds) that lie below the curve over each of S intervals of i."""

    total_steps: FloatArray
    rounds: FloatArray
    """Shape (S,): a corner below the whole interval."""
    tangent_total_steps: FloatArray
    tangent_rounds: FloatArray
    """Shape (2, S): the ends of a tangent below the interval, whose gap shrinks with the width squared."""


def _floor(problem: Problem, low: FloatArray, high: FloatArray, continuous: bool) -> Floor:
    slack = 1 if continuous else 1 - ROUNDS_SLACK
    fewest = problem.rounds(high, continuous)
    least_total = low * np.maximum(fewest, slack * problem.rounds(low, continuous=True))
    middle = (low + high) / 2
    rate = LN2 / problem.v
    rounds = slack * problem.rounds(middle, continuous=True)
    slope = rounds * rate * np.exp(-rate * middle) / np.expm1(-rate * middle)
    reach = np.stack([low, high]) - middle
    tangent_total = rounds * middle + (rounds + slope * middle) * reach
    return Floor(least_total, fewest, tangent_total, rounds + slope * reach)


def steps_range(problem: Problem, continuous: bool) -> tuple[float, float]:
    """The range of i that holds the optimum: above it n falls no further, and below it n·i does not."""
    if continuous:
        return 1e-13 * problem.v, 60 * problem.v
    fewest = math.floor(problem.a) + 1
    return 1, math.ceil(problem.v * math.log2(fewest / (fewest - problem.a))) + 1


def best_steps(
    problem: Problem,
    continuous: bool,
    cost: Callable[[FloatArray, FloatArray], FloatArray],
    bound: Callable[[Floor], FloatArray],
    tolerance: float,
) -> tuple[float, float]:
    """The i whose `cost(i, n)` is least to a relative `tolerance`, and that cost, which may be infinite."""
    low, high = (np.array([end], dtype=float) for end in steps_range(problem, continuous))
    best = float(high[0])
    least = math.inf
    batch = max(1, _IN_MEMORY // problem.vehicles)
    while len(low):
        if not continuous and (high - low + 1).sum() * problem.vehicles <= _ENUMERATED:
            steps = np.concatenate([np.arange(start, end + 1) for start, end in zip(low, high, strict=True)])
            low = high = steps
        else:
            pieces = max(2, _PER_PASS // (problem.vehicles * len(low)))
            steps, low, high = _cut(low, high, pieces, continuous)
        for start in range(0, len(steps), batch):
            part = steps[start : start + batch]
            costs = cost(part, problem.rounds(part, continuous))
            if costs.min() < least:
                best, least = float(part[costs.argmin()]), float(costs.min())
        if low is steps:
            break
        promising = np.zeros(len(low), dtype=bool)
        for start in range(0, len(low), batch):
            at = slice(start, start + batch)
            promising[at] = bound(_floor(problem, low[at], high[at], continuous)) < least * (1 - tolerance)
        low = low[promising]
        high = high[promising]
    return best, least


def bounded_search(
    problem: Problem,
    continuous: bool,
    cost: Callable[[float, float, float], float],
    bound: Callable[[Floor, float], float],
    tolerance: float,
) -> tuple[float, float, float]:
    """`best_steps` with limited work, for a cost that is found for one candidate at a time.

    `cost(i, n, least)` and `bound(floor, least)` are told the least cost so far, and may return infinity for
    anything above it. Returns the best i, its cost, and a lower bound on the cost in what was left unsearched.
    """
    best = math.nan
    least = math.inf
    unsearched = math.inf
    bounds = 0

    def improves(steps: float, rounds: float) -> bool:
        nonlocal best, least
        if better := (found := cost(steps, rounds, least)) < least:
            best, least = steps, found
        return better

    def costs(steps: FloatArray, rounds: FloatArray) -> FloatArray:
        # More steps for as many rounds never help. Coarse to fine, a low cost is known early.
        useful = np.flatnonzero(np.diff(rounds, prepend=np.inf) != 0)
        found = np.full(len(steps), np.inf)
        for at in (*useful[::4], *useful[2::4], *useful[1::2]):
            if improves(float(steps[at]), float(rounds[at])):
                found[at] = least
        return found

    def floors(floor: Floor) -> FloatArray:
        nonlocal unsearched, bounds
        parts = [getattr(floor, field.name) for field in fields(floor)]
        count = len(floor.rounds)
        found = np.array([bound(Floor(*(x[..., at, None] for x in parts)), least) for at in range(count)])
        if (bounds := bounds + count) < (_MOST_CONTINUOUS_BOUNDS if continuous else _MOST_WHOLE_BOUNDS):
            return found
        unsearched = min(unsearched, float(found.min()))
        return np.full(count, np.inf)

    fallback, _ = best_steps(problem, continuous, costs, floors, tolerance)
    if math.isinf(least):
        return fallback, least, unsearched
    (lowest, highest), stride = steps_range(problem, continuous), 0.02
    while unsearched < least and stride > 1e-11:
        near = np.clip(best * np.exp([stride, -stride]), lowest, highest)
        near = near if continuous else near.round()
        moved = any(improves(float(steps), float(problem.rounds(steps, continuous))) for steps in near)
        stride *= 1.5 if moved else 0.4
    return best, least, unsearched


def _cut(
    low: FloatArray, high: FloatArray, pieces: int, continuous: bool
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Cut each interval geometrically: the points to try, and the ends of what lies between them."""
    cuts = low[:, None] * (high / low)[:, None] ** (np.arange(1, pieces) / pieces)
    gap = 0 if continuous else 1
    if not continuous:
        cuts = np.rint(cuts)
    starts, ends = np.column_stack([low, cuts + gap]), np.column_stack([cuts - gap, high])
    remains = ends > starts * (1 + _NARROWEST) if continuous else ends >= starts
    return np.unique(cuts), starts[remains], ends[remains]


def least_time_s(problem: Problem, floor: Floor) -> FloatArray:
    """A lower bound on each vehicle's time for all rounds, over each interval: shape (stations, S, K)."""
    step_s = problem.cycles_per_step / problem.f_max_hz
    fixed_s = (problem.least_airtime_s + problem.delay_s + problem.extra_cycles / problem.f_max_hz)[:, None]
    corner = floor.total_steps[:, None] * step_s + floor.rounds[:, None] * fixed_s
    fixed_s = np.where(np.isfinite(fixed_s), fixed_s, 0)
    left, right = (
        total[:, None] * step_s + rounds[:, None] * fixed_s
        for total, rounds in zip(floor.tangent_total_steps, floor.tangent_rounds, strict=True)
    )
    return np.asarray(np.maximum(corner, np.minimum(left, right)))
