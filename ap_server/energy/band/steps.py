"""The search over continuous local steps i on a shared band, compiled as a whole.

At a fixed price on the band, each option's cost lies above its tangent plane in ln(n·i) and ln n. The planes'
slopes lead a secant search to a minimum. The planes there then rule out other values of i, as far as they can,
and the search starts again in what is left. Throughout, x stands for ln i.
"""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from airloom_core.arrays import Array, BoolArray, FloatArray, IntArray
from ap_server.energy.band import kernels
from ap_server.energy.problem import LN2

_MOST_POINTS = 300  # values of i solved in one search; what is then left open lowers the bound
_NARROWEST = 1e-13  # width at which an interval of x counts as a point
_BALANCED = 2e-5  # an imbalance this small costs less than 1e-10 of the energy
_IMBALANCE_SLOPE = 2.5  # typical, against x
_ROUGH = 1e-4  # the most by which a bound may fall short where routes are in doubt

_PLANE = np.dtype(
    [(name, np.float64) for name in ("cost", "by_total", "by_rounds", "by_price", "log_total", "log_rounds")]
)
"""An option's cost, its slopes in the logarithms of n·i, n and the price, and the point at which they were found."""

_LAST = np.dtype([(name, np.float64) for name in ("x", "price", "trend")])
"""The last point solved, its price for all rounds, and the slope of ln price in x since the point before."""

_POINT = np.dtype([(name, np.float64) for name in ("x", "round_price", "value_j")])
_BEST, _DOUBT = range(2)

_compiled = njit(error_model="numpy")  # cached only as a part of `search_steps`


class _Task(NamedTuple):
    mode: int
    places: int
    total_hz: float
    deadline_s: float
    a: float
    v: float
    tolerance: float


class _Work(NamedTuple):
    """The options, and their planes at the last point solved."""

    options: Array
    allowed: BoolArray
    planes: Array
    missing: BoolArray
    """Allowed, but without a plane, because the option did not fit at that point."""
    cost: FloatArray
    station: IntArray
    """These two are scratch space."""
    last: Array


class _Found(NamedTuple):
    """The best plan, and the lowest bound at which routes were in doubt, with the stations of each."""

    points: Array
    chosen: Array
    station: IntArray
    narrow: IntArray
    wide: IntArray


@_compiled
def _curve(task: _Task, x: float) -> tuple[float, float, float]:
    """ln(n·i), ln n, and the rate at which ln n falls with x."""
    z = math.exp(x) * LN2 / task.v
    progress = -math.expm1(-z)
    log_rounds = math.log(task.a / progress)
    return x + log_rounds, log_rounds, z * math.exp(-z) / progress


@_compiled
def _prepare(option: Any, task: _Task, steps: float, rounds: float) -> None:
    cycles = steps * option.step_cycles + option.extra_cycles
    round_s = task.deadline_s / rounds
    kernels.prepare_option(option, task.mode, task.total_hz, cycles, round_s, option.battery_j / rounds)


@_compiled
def _find_plane(
    plane: Any, option: Any, mode: int, log_total: float, log_rounds: float, price: float
) -> None:
    steps, rounds = math.exp(log_total - log_rounds), math.exp(log_rounds)
    plane.cost, plane.by_total, plane.by_rounds = kernels.tangent_plane(option, mode, steps, rounds, price)
    plane.by_price = price * option.band_hz if max(price, plane.cost) < math.inf else 0.0
    plane.log_total = log_total
    plane.log_rounds = log_rounds


@_compiled
def _on_planes_j(work: _Work, task: _Task, log_total: float, log_rounds: float, log_markup: float) -> float:
    """The bound that the planes give at one point, with the price e^`log_markup` times theirs."""
    for route in range(work.cost.shape[0]):
        for k in range(work.cost.shape[1]):
            plane = work.planes[route, k]
            rise = plane.by_total * (log_total - plane.log_total) + plane.by_price * log_markup
            work.cost[route, k] = plane.cost + rise + plane.by_rounds * (log_rounds - plane.log_rounds)
    total = kernels.choose_routes(work.cost, task.places, work.station)
    price = work.last[0].price
    if price == math.inf:  # The costs are bands, so they tell only whether a plan can fit.
        return math.inf if total > task.total_hz else 0.0
    bound_j = total - price * math.exp(log_markup) * task.total_hz
    return 0.0 if math.isnan(bound_j) else bound_j


@_compiled
def _bound_j(work: _Work, task: _Task, low: float, high: float, level_j: float) -> float:
    """An energy that no plan with x from `low` to `high` is below. It need not be tight above `level_j`.

    The best choice among planes is concave, so it is least at a corner of a triangle around the curve. That
    holds with any price at each corner. Where routes change with x, the price's trend gives a tighter bound.
    """
    last = work.last[0]
    low_total, low_rounds, low_rate = _curve(task, low)
    _, high_rounds, high_rate = _curve(task, high)
    width = high - low
    # The triangle's apex is where the tangents at the two ends cross.
    reach = (low_rounds - high_rounds - high_rate * width) / (low_rate - high_rate)
    reach = reach if 0 <= reach <= width else width / 2
    apex_rounds = min(low_rounds - low_rate * reach, high_rounds + high_rate * (width - reach))
    for route in range(work.cost.shape[0]):
        for k in range(work.cost.shape[1]):
            if work.missing[
                route, k
            ]:  # If it fits anywhere here, it fits with the least n·i and the least n.
                option = work.options[route, k]
                _prepare(option, task, math.exp(low_total - high_rounds), math.exp(high_rounds))
                _find_plane(work.planes[route, k], option, task.mode, low_total, high_rounds, last.price)
    least_j = math.inf
    for x, log_rounds in ((low, low_rounds), (low + reach, apex_rounds), (high, high_rounds)):
        corner_j = _on_planes_j(work, task, x + log_rounds, log_rounds, 0.0)
        if corner_j < level_j:
            log_markup = last.trend * (x - last.x)
            corner_j = max(corner_j, _on_planes_j(work, task, x + log_rounds, log_rounds, log_markup))
        least_j = min(least_j, corner_j)
    return least_j


@_compiled
def _rule_out(work: _Work, task: _Task, x: float, end: float, level_j: float) -> float:
    """How far from x toward `end` the planes prove that no plan is below `level_j`."""
    edge = x
    stride = first = max(1e-3 * min(abs(end - x), 1.0), 10 * _NARROWEST)
    while edge != end and stride > max(first, abs(edge - x)) / 20:
        to = min(edge + stride, end) if end > x else max(edge - stride, end)
        if _bound_j(work, task, min(edge, to), max(edge, to), level_j) >= level_j:
            stride = 8 * max(stride, abs(to - edge))
            edge = to
        else:
            stride = abs(to - edge) / 4
    return edge


@_compiled
def _prepare_all(options: Array, task: _Task, steps: float) -> float:
    """Set up the round that these local steps imply. Returns the count of rounds."""
    rounds = -task.a / math.expm1(steps * (-LN2 / task.v))
    for route in range(options.shape[0]):
        for k in range(options.shape[1]):
            _prepare(options[route, k], task, steps, rounds)
    return rounds


@_compiled
def _find_planes(work: _Work, task: _Task, x: float, price: float) -> float:
    """Find all planes at the prepared x. Returns the imbalance, which is 0 at a minimum.

    It is the logarithm of what more steps would cost over what the fewer rounds would save.
    """
    options, allowed, planes, missing, cost, station, _ = work
    log_total, log_rounds, rate = _curve(task, x)
    for route in range(options.shape[0]):
        for k in range(options.shape[1]):
            plane = planes[route, k]
            plane.cost = math.inf
            if allowed[route, k]:
                _find_plane(plane, options[route, k], task.mode, log_total, log_rounds, price)
            missing[route, k] = allowed[route, k] and plane.cost == math.inf
            cost[route, k] = plane.cost
    last = work.last[0]
    trend = math.log(price / last.price) / (x - last.x)
    last.trend = trend if math.isfinite(trend) else 0.0
    last.x = x
    last.price = price
    kernels.choose_routes(cost, task.places, station)
    rising = falling = 0.0
    for k in range(len(station)):
        rising += planes[station[k], k].by_total * (1 - rate)
        falling += planes[station[k], k].by_rounds * rate
    return math.log(rising / falling)


@_compiled
def _keep(point: Any, x: float, round_price: float, value_j: float) -> None:
    point.x = x
    point.round_price = round_price
    point.value_j = value_j


@_compiled
def _descend(work: _Work, task: _Task, found: _Found, x: float, low: float, high: float, first: bool) -> int:
    """Follow the slope from x while it leads to better plans, and note them in `found`.

    The `first` descent goes on even above the cutoff, because its start may be far from the minimum.
    Returns the count of points solved.
    """
    options, allowed = work.options, work.allowed
    best, doubt = found.points[_BEST], found.points[_DOUBT]
    search = kernels.new_search(_IMBALANCE_SLOPE)
    round_price = best.round_price
    last_j = math.inf
    count = 0
    while True:
        count += 1
        rounds = _prepare_all(options, task, math.exp(x))
        dual_j, round_price, energy_j, narrow, wide = kernels.fill_band(
            options, allowed, task.mode, task.places, task.total_hz, round_price, math.inf
        )
        in_doubt = False
        for k in range(len(narrow)):
            in_doubt |= narrow[k] != wide[k]
        dual_j = rounds * (dual_j if in_doubt else energy_j)
        if rounds * energy_j < best.value_j:
            _keep(best, x, round_price, rounds * energy_j)
            for k in range(len(narrow)):
                found.station[k] = narrow[k]
                found.chosen[k] = options[narrow[k], k]
        if in_doubt and dual_j < min(doubt.value_j, best.value_j * (1 - task.tolerance)):
            _keep(doubt, x, round_price, dual_j)
            for k in range(len(narrow)):
                found.narrow[k] = narrow[k]
                found.wide[k] = wide[k]
        price = rounds * round_price if dual_j < math.inf else math.inf
        imbalance = _find_planes(work, task, x, price)
        promising = dual_j < last_j and (first or dual_j <= min(best.value_j, doubt.value_j))
        ahead = kernels.advance(search, x, imbalance)[0]
        if not (promising and abs(imbalance) > _BALANCED and low <= ahead <= high and count < _MOST_POINTS):
            return count
        x = ahead
        last_j = dual_j


@_compiled
def _search(work: _Work, task: _Task, found: _Found, low: float, high: float) -> float:
    """Best-first branch and bound over x from `low` to `high`. Returns an energy that no plan is below."""
    best, doubt = found.points[_BEST], found.points[_DOUBT]
    intervals = [(0.0, low, high)]  # what is still open, each with its lower bound first
    proved_j = math.inf
    solved = 0
    while intervals and solved < _MOST_POINTS:
        lowest = 0
        for index in range(len(intervals)):
            if intervals[index][0] < intervals[lowest][0]:
                lowest = index
        floor_j, low, high = intervals.pop(lowest)
        # The middle of a narrow interval; in a wide one, a point nearer to the best plan.
        margin = min((high - low) / 2, max(1.0, min(abs(low - best.x), abs(high - best.x))))
        x = min(max(best.x, low + margin), high - margin) if solved else min(max(best.x, low), high)
        solved += _descend(work, task, found, x, low, high, solved == 0)
        level_j = best.value_j * (1 - task.tolerance)
        if doubt.value_j < level_j:  # Only branching on routes can close this gap, so a rough bound will do.
            level_j = doubt.value_j - min(best.value_j - doubt.value_j, _ROUGH * doubt.value_j) / 2
        proved_j = min(proved_j, level_j)
        for end in (low, high):
            edge = _rule_out(work, task, work.last[0].x, end, level_j)
            if abs(end - edge) > _NARROWEST:
                left, right = min(edge, end), max(edge, end)
                bound_j = max(floor_j, _bound_j(work, task, left, right, level_j))
                intervals.append((bound_j, left, right))
    for interval in intervals:
        proved_j = min(proved_j, interval[0])
    return proved_j


def _compile(kernels_source: bytes) -> Any:
    """numba's cache notices no change to another file, but it does notice one to what a closure holds."""

    @kernels.compiled
    def search_steps(
        options: Array,
        allowed: BoolArray,
        given: tuple[int, int, float, float, float, float, float],
        steps_range: tuple[float, float],
        start: tuple[float, float],
        cutoff_j: float,
    ) -> tuple[float, float, float, Array, IntArray, tuple[float, float], IntArray, IntArray]:
        """`kernels.fill_band` for a whole plan. It starts from the local steps and a round's price in `start`.

        Returns a lower bound on the energy; the least energy found below `cutoff_j`, with its local steps, chosen
        options and stations; where the next search should start; and `fill_band`'s two sets of stations. If those
        differ, routes are in doubt at that start, and the options are left prepared for it.
        """
        assert len(kernels_source)
        task = _Task(*given)
        shape, vehicles = options.shape, options.shape[1]
        station, narrow, wide, scratch = np.zeros((4, vehicles), np.int64)
        found = _Found(np.zeros(2, _POINT), np.zeros(vehicles, options.dtype), station, narrow, wide)
        work = _Work(
            options,
            allowed,
            np.zeros(shape, _PLANE),
            np.zeros(shape, np.bool_),
            np.zeros(shape),
            scratch,
            np.zeros(1, _LAST),
        )
        best, doubt = found.points[_BEST], found.points[_DOUBT]
        _keep(best, math.log(start[0]), start[1], cutoff_j)
        doubt.value_j = math.inf
        bound_j = _search(work, task, found, math.log(steps_range[0]), math.log(steps_range[1]))
        last = best
        if doubt.value_j < math.inf:
            last = doubt
            _prepare_all(options, task, math.exp(doubt.x))
        start = math.exp(last.x), last.round_price
        return bound_j, best.value_j, math.exp(best.x), found.chosen, station, start, narrow, wide

    return search_steps


search_steps = _compile(Path(kernels.__file__).read_bytes())
