"""One price on the band separates the vehicles: what each does at a price, and the price that fills the band.

A vehicle sends L nats in an airtime t on a band b, so u = L/(t·b) = ln(1 + SNR). With N the noise density
over the gain, sending costs R(u) = N·L·(eᵘ−1)/u, and computing c cycles costs κ·c·f². At a price λ for each
hertz, the vehicle minimises κ·c·f² + R(u) + λ·b, which is convex in t and b. With g(u) = (u−1)eᵘ + 1, the
least is at N·g(u)·t = λ and 2κf³ = λ·b/t, unless a limit on speed, power or energy is reached first.

Both levels are in one file because numba's cache notices changes to no other.
"""

import math
from typing import Any

import numpy as np
from numba import njit

from airloom_core.arrays import Array, BoolArray, FloatArray, IntArray

OPTION = np.dtype(
    [
        (name, np.float64)
        for names in (
            "kappa f_max_hz p_max_w nats noise_w_per_hz delay_s",  # given once
            "step_cycles extra_cycles battery_j",  # given once, for the search over the local steps
            "cycles window_s allowance_j",  # given for each round
            "least_compute_s longest_airtime_s highest_u",  # the limits that follow
            "narrow_hz narrow_j narrow_cpu_hz narrow_airtime_s",  # the choice that needs least band
            "highest_price",  # above this price the battery holds the vehicle to that choice
            "band_hz energy_j cpu_hz airtime_s",  # the choice at the last price
            "free_log_u capped_log_u",  # the last roots, from which the next search starts
        )
        for name in names.split()
    ]
)
"""One vehicle on one route. Arrays of these have a row for each station and a column for each vehicle."""

CHEAPEST, FLAT_OUT, IN_TURN = range(3)
"""Speed and power are free; both are at their limits; or the speed is fixed and a band stands for a turn."""

_SPARE = 1e-11  # share of a band or battery left unused, so that rounding never passes the limit
_DUAL_TOLERANCE = 1e-10
_LOG_PRICE_LIMIT = 600.0
_PRICE_SLOPE = 0.4  # a typical elasticity of band and energy with the price

compiled = njit(cache=True, error_model="numpy")


@compiled
def _saving(u: float, snr: float) -> float:
    """g(u), by its series where the plain formula would cancel."""
    if u < 1e-2:
        return u * u * (1 / 2 + u * (1 / 3 + u * (1 / 8 + u * (1 / 30 + u * (1 / 144 + u / 840)))))
    return u * (snr + 1) - snr


@compiled
def _try(option: Any, mode: int, price: float, u: float, full_power: bool) -> tuple[float, float]:
    """Make the choice that `u` implies. Returns an error that is 0 at the best u, and its slope in ln u."""
    snr = math.expm1(u)
    saving = _saving(u, snr)
    saving_slope = u * u * (snr + 1) / saving
    radio_j = option.noise_w_per_hz * option.nats * snr / u
    cpu_hz = option.f_max_hz
    if full_power:
        airtime_s, radio_slope = radio_j / option.p_max_w, saving / snr
        compute_s = max(option.window_s - airtime_s, option.least_compute_s)
        second_w = 0.0  # what computing would save with one more second
        if mode == CHEAPEST:
            cpu_hz = min(cpu_hz, option.cycles / compute_s)
            second_w = 2 * option.kappa * cpu_hz**3
        costs = (second_w + option.p_max_w) * airtime_s * radio_slope
        error = math.log(costs / (price * option.nats / (u * airtime_s) * (1 + radio_slope)))
        slope = 3 * second_w / (second_w + option.p_max_w) * airtime_s * radio_slope / compute_s
        slope += 1 + 2 * radio_slope + (saving_slope - u * (snr + 1) / snr) / (1 + radio_slope)
    else:
        airtime_s = price / (option.noise_w_per_hz * saving)
        used, slope = airtime_s / option.longest_airtime_s, saving_slope
        if mode == CHEAPEST:
            cpu_hz = min(cpu_hz, np.cbrt(price * option.nats / (2 * option.kappa * u * airtime_s**2)))
            compute_s = option.cycles / cpu_hz
            if cpu_hz < option.f_max_hz and airtime_s + compute_s > used * option.window_s:
                used = (airtime_s + compute_s) / option.window_s
                slope = (airtime_s * slope + compute_s * (2 * slope - 1) / 3) / (airtime_s + compute_s)
        error = -math.log(used)
    option.cpu_hz, option.airtime_s = cpu_hz, min(airtime_s, option.longest_airtime_s)
    option.band_hz = option.nats / (u * option.airtime_s)
    option.energy_j = option.kappa * option.cycles * cpu_hz**2 + radio_j
    return error, slope


@compiled
def _settle(option: Any, mode: int, price: float, log_u: float, full_power: bool) -> tuple[float, bool]:
    """Newton's method within a bracket. Returns ln u, and whether the root lies past the highest u."""
    ceiling, low, high = math.log(option.highest_u), -math.inf, math.inf
    log_u = min(log_u, ceiling)
    for _ in range(200):
        error, slope = _try(option, mode, price, math.exp(log_u), full_power)
        if log_u == ceiling and error < 0:
            return log_u, True
        low, high = (log_u, high) if error < 0 else (low, log_u)
        step = -error / slope
        if abs(error) < 1e-13 or abs(step) < 1e-15 or high - low < 1e-14:
            break
        log_u = min(log_u + (step if abs(step) < 3 else 3 if error < 0 else -3), ceiling)
        if not low < log_u < high:
            if math.isinf(high - low):  # the step was too small to change ln u
                break
            log_u = (low + high) / 2
    return log_u, False


@compiled
def _respond(option: Any, mode: int, price: float) -> None:
    """Make the best choice at a price, whatever the battery holds."""
    if mode != FLAT_OUT:
        option.free_log_u, past = _settle(option, mode, price, option.free_log_u, False)
        radio_j = option.noise_w_per_hz * option.nats * math.expm1(math.exp(option.free_log_u))
        within_power = radio_j <= option.p_max_w * option.airtime_s * math.exp(option.free_log_u)
        if mode == IN_TURN or (within_power and not past):
            return
    option.capped_log_u = _settle(option, mode, price, option.capped_log_u, True)[0]


@compiled
def new_search(slope: float) -> FloatArray:
    """The bracket's ends, the last point and its error, the longest step, and a guess at the error's slope."""
    return np.array((-math.inf, math.inf, math.nan, math.nan, 2.0, slope))


@compiled
def advance(search: FloatArray, x: float, error: float) -> tuple[float, bool]:
    """The next x of a secant search for the root of a rising error, and whether it fell back on bisection."""
    search[0 if error < 0 else 1] = x
    low, high, last_x, last_error, longest = search[0], search[1], search[2], search[3], search[4]
    slope = search[5] if math.isnan(last_x) else (error - last_error) / (x - last_x)
    step = abs(error) / slope
    if not 0 < step < longest:
        step, search[4] = longest, 2 * longest
    search[2], search[3] = x, error
    x = min(max(x + step if error < 0 else x - step, -_LOG_PRICE_LIMIT), _LOG_PRICE_LIMIT)
    if high - low < math.inf and (not low < x < high or abs(error) > abs(last_error) / 2):
        return (low + high) / 2, True
    return x, False


@compiled
def _highest_u(log_ratio: float) -> float:
    """The u at which ln((eᵘ−1)/u) is `log_ratio`. That is convex, so Newton's method descends to it."""
    u = 2 * log_ratio
    if u < 1e-4:
        return u * (1 - u / 12 + u * u / 72)
    for _ in range(50):
        rest = -math.expm1(-u)
        step = (u + math.log(rest / u) - log_ratio) / (1 / rest - 1 / u)
        u -= step
        if step < 1e-8 * u:
            break
    return u


@compiled
def _find_narrowest(option: Any, mode: int, total_hz: float) -> bool:
    """Make the choice that needs least band within the time, the power and the battery, if there is one."""
    # Computing is left a sliver of its own: its time is a difference, which must not round to nothing.
    option.least_compute_s = max(option.cycles / option.f_max_hz, 1e-12 * option.window_s)
    airtime_s = option.longest_airtime_s = option.window_s - option.least_compute_s
    least_radio_j = option.noise_w_per_hz * option.nats
    if not (airtime_s > 0 and least_radio_j < option.allowance_j):
        return False
    if mode == IN_TURN:
        u = math.log1p(option.p_max_w / (option.noise_w_per_hz * total_hz))
    else:
        u = _highest_u(math.log(option.p_max_w * airtime_s / least_radio_j))
    if not u > 0:
        return False
    option.highest_u, option.cpu_hz, option.airtime_s = u, option.f_max_hz, airtime_s
    if mode == CHEAPEST:
        option.cpu_hz = min(option.f_max_hz, option.cycles / option.least_compute_s)
    option.band_hz = option.nats / (u * airtime_s)
    option.energy_j = option.kappa * option.cycles * option.cpu_hz**2 + least_radio_j * math.expm1(u) / u
    if option.energy_j <= option.allowance_j:
        return True
    slowest_hz = option.cycles / (option.window_s - least_radio_j / option.p_max_w)
    least_j = option.kappa * option.cycles * (slowest_hz if mode == CHEAPEST else option.f_max_hz) ** 2
    if least_j + least_radio_j >= option.allowance_j:
        return False
    # Energy rises with the price and the band falls, so a battery is a highest price that the vehicle heeds.
    search, log_price = new_search(_PRICE_SLOPE), math.log(option.allowance_j / option.band_hz)
    for _ in range(200):
        option.highest_price = math.exp(log_price)
        _respond(option, mode, option.highest_price)
        error = math.log(option.energy_j / option.allowance_j) + _SPARE
        if abs(error) < _SPARE / 2:
            return True
        log_price = advance(search, log_price, error)[0]
        if not search[0] < log_price < search[1]:
            break
    option.highest_price = math.exp(max(search[0], -_LOG_PRICE_LIMIT))
    _respond(option, mode, option.highest_price)
    return bool(option.energy_j <= option.allowance_j)


@compiled
def choose_routes(cost: FloatArray, places: int, station: IntArray) -> float:
    """Fill in the stations of least total cost, with at most `places` vehicles relayed. Returns the total."""
    stations, vehicles = cost.shape
    loss, relayed, total = np.zeros(vehicles), 0, 0.0
    for k in range(vehicles):
        station[k] = 0
        for route in range(1, stations):
            if cost[route, k] < cost[station[k], k]:
                station[k] = route
        if station[k]:
            loss[k] = cost[station[k], k] - cost[0, k]
            relayed += 1
    if relayed > places:
        for k in np.argsort(loss, kind="mergesort")[places:]:
            station[k] = 0
    for k in range(vehicles):
        total += cost[station[k], k]
    return total


@compiled
def prepare_option(
    option: Any, mode: int, total_hz: float, cycles: float, round_s: float, allowance_j: float
) -> None:
    """Set up a round, and find the option's narrowest choice. Its band is infinite if there is none."""
    option.cycles = cycles
    option.allowance_j = allowance_j
    option.window_s = round_s - option.delay_s
    option.highest_price = math.inf
    option.narrow_hz = option.band_hz if _find_narrowest(option, mode, total_hz) else math.inf
    option.narrow_j = option.energy_j
    option.narrow_cpu_hz = option.cpu_hz
    option.narrow_airtime_s = option.airtime_s


@compiled
def prepare(
    options: Array, mode: int, total_hz: float, cycles: FloatArray, round_s: float, allowance_j: FloatArray
) -> None:
    """Set up a round for every option."""
    for route in range(options.shape[0]):
        for k in range(options.shape[1]):
            prepare_option(options[route, k], mode, total_hz, cycles[k], round_s, allowance_j[k])


@compiled
def least_band_hz(options: Array, allowed: BoolArray, places: int, station: IntArray) -> float:
    """The least band in which the round fits, with the stations that need no more."""
    band_hz = np.empty(options.shape)
    for route in range(options.shape[0]):
        for k in range(options.shape[1]):
            band_hz[route, k] = options[route, k].narrow_hz if allowed[route, k] else math.inf
    return choose_routes(band_hz, places, station)


@compiled
def _choose_at(option: Any, mode: int, price: float) -> None:
    """Make the best choice that the battery allows at a price, which may be infinite."""
    if price < math.inf:
        _respond(option, mode, price)
    if not (price < math.inf and option.band_hz > option.narrow_hz):
        option.band_hz, option.energy_j = option.narrow_hz, option.narrow_j
        option.cpu_hz, option.airtime_s = option.narrow_cpu_hz, option.narrow_airtime_s


@compiled
def _marginal_costs(option: Any, mode: int, weight: float, price: float) -> tuple[float, float]:
    """What one more cycle, and one more upload in the same time, add to weight · energy + price · band.

    By the envelope theorem both follow from the multipliers of the option's present choice.
    """
    weight = max(weight, price / option.highest_price)  # a battery at its limit makes energy dearer
    u = option.nats / (option.band_hz * option.airtime_s)
    snr = math.expm1(u)
    radio_j = option.noise_w_per_hz * option.nats * snr / u
    cycle_j = weight * option.kappa * option.cpu_hz**2
    second_w = 2 * cycle_j * option.cpu_hz if mode == CHEAPEST else 0.0
    at_top_speed = mode == CHEAPEST and option.cpu_hz >= option.f_max_hz
    if at_top_speed or option.airtime_s > option.longest_airtime_s * (1 - 1e-9):
        # Computing cannot be hurried, so the radio alone sets what a second is worth.
        radio_weight = price / (option.noise_w_per_hz * _saving(u, snr) * option.airtime_s)
        sending_j = price * option.band_hz + (radio_weight - weight) * radio_j
        second_w = max(second_w, sending_j / option.airtime_s)
    upload_j = weight * radio_j + second_w * (option.airtime_s + option.delay_s)
    return cycle_j + second_w / option.cpu_hz, upload_j


@compiled
def priced_j(options: Array, allowed: BoolArray, mode: int, price: float) -> FloatArray:
    """Make each option's best choice at a price, which may be infinite. Returns energy + price · band."""
    cost = np.empty(options.shape)
    for route in range(options.shape[0]):
        for k in range(options.shape[1]):
            option, cost[route, k] = options[route, k], math.inf
            if allowed[route, k] and option.narrow_hz < math.inf:
                _choose_at(option, mode, price)
                cost[route, k] = option.energy_j + price * option.band_hz
    return cost


@compiled
def tangent_plane(
    option: Any, mode: int, steps: float, rounds: float, price: float
) -> tuple[float, float, float]:
    """A prepared option's cost over all n rounds, and the slopes of that cost in ln(n·i) and ln n.

    The cost is the least energy + price · band, or the least band if the price is infinite. It is the value of a
    geometric program, so it is convex in those two logarithms and that of the price, and rises with all three.
    """
    if not option.narrow_hz < math.inf:
        return math.inf, 0.0, 0.0
    _choose_at(option, mode, price / rounds)
    weight, price = (1.0, price) if price < math.inf else (0.0, 1.0)
    cycle_j, upload_j = _marginal_costs(option, mode, weight, price / rounds)
    cost = weight * rounds * option.energy_j + price * option.band_hz
    by_total = rounds * cycle_j * steps * option.step_cycles
    return cost, by_total, rounds * (upload_j + cycle_j * option.extra_cycles)


@compiled
def tangent_planes(
    options: Array, allowed: BoolArray, mode: int, steps: float, rounds: float, price: float
) -> FloatArray:
    """`tangent_plane` for every option: shape (3, stations, K)."""
    planes = np.zeros((3, *options.shape))
    for route in range(options.shape[0]):
        for k in range(options.shape[1]):
            planes[0, route, k] = math.inf
            if allowed[route, k]:
                plane = tangent_plane(options[route, k], mode, steps, rounds, price)
                planes[0, route, k], planes[1, route, k], planes[2, route, k] = plane
    return planes


@compiled
def _totals(options: Array, station: IntArray) -> tuple[float, float]:
    energy_j = band_hz = 0.0
    for k in range(len(station)):
        energy_j += options[station[k], k].energy_j
        band_hz += options[station[k], k].band_hz
    return energy_j, band_hz


@compiled
def fill_band(
    options: Array, allowed: BoolArray, mode: int, places: int, total_hz: float, price: float, cutoff_j: float
) -> tuple[float, float, float, IntArray, IntArray]:
    """Search from `price` for the one at which the vehicles, each on its best route, just fill the band.

    Returns a lower bound on the energy, the price that proves it, an energy that can be reached, its stations,
    and the stations at a slightly lower price. The two sets differ if a change of route jumps over the band's
    size. The options hold the choices that reach the energy. It is infinite if the bound reaches `cutoff_j`.
    """
    station = np.zeros(options.shape[1], np.int64)
    narrow, wide = station.copy(), station.copy()
    least_hz = least_band_hz(options, allowed, places, narrow)
    if not least_hz <= total_hz:
        return math.inf, price, math.inf, narrow, narrow
    search, log_price, bound_j = new_search(_PRICE_SLOPE), math.log(price), 0.0
    wide_j = wide_hz = narrow_j = narrow_hz = math.nan
    for _ in range(200 if least_hz < total_hz * (1 - 2 * _SPARE) else 0):
        tried = math.exp(log_price)
        choose_routes(priced_j(options, allowed, mode, tried), places, station)
        energy_j, band_hz = _totals(options, station)
        if energy_j + tried * (band_hz - total_hz) > bound_j:
            bound_j, price = energy_j + tried * (band_hz - total_hz), tried
        if bound_j >= cutoff_j:
            return bound_j, price, math.inf, narrow, narrow
        error = math.log(total_hz / band_hz) - _SPARE
        if abs(error) < _SPARE / 2:
            return energy_j, tried, energy_j, station, station
        if error < 0:
            wide, wide_j, wide_hz = station.copy(), energy_j, band_hz
        else:
            narrow, narrow_j, narrow_hz = station.copy(), energy_j, band_hz
        log_price, stalled = advance(search, log_price, error)
        if stalled and search[1] - search[0] < 1 and (wide != narrow).any():
            # The bound is concave in the price, with a corner at a jump. Its two tangents cross near there.
            crossing = (narrow_j - wide_j) / (wide_hz - narrow_hz)
            if wide_j + crossing * (wide_hz - total_hz) - bound_j < _DUAL_TOLERANCE * narrow_j:
                break
            if search[0] < math.log(crossing) < search[1]:
                log_price = math.log(crossing)
        if not search[0] < log_price < search[1]:
            break
    priced_j(options, allowed, mode, math.exp(search[1]))
    return bound_j, price, _totals(options, narrow)[0], narrow, narrow if math.isnan(wide_j) else wide
