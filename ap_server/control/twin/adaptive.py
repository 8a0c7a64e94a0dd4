"""The controller that steers by measured progress, and needs neither a nor v.

Local steps are held in a trust region, which grows while the loss falls as the gradient foretold and shrinks
when updates overshoot. The steps still needed are extrapolated from the gap, and spread over the time left.
"""

import math

import numpy as np

from ap_server.control.twin.formula import dynamic
from ap_server.control.twin.situation import Decision, History, Situation
from ap_server.energy import DeadlineTooShort, cheapest_round, fastest_round

AIMED_AGREEMENT = 0.65
"""On a quadratic, ½ is an exact line search, and the slowest direction gains from stopping short of it."""
MARGIN = 1.2
"""Time is kept for this many times the steps that the trend asks for."""
_FIRST_HORIZON_ROUNDS = 30
_HORIZON_GROWTH = 6
_CANDIDATES = 12


def trusted_steps(history: History, first: int) -> float:
    """The most local steps to take. An update's shortfall from full agreement grows in step with them."""
    measured = np.flatnonzero(np.isfinite(history.agreement))
    if not measured.size:
        return first
    shortfall = max(1 - history.agreement[measured[-1]], 1e-9)
    return float(history.local_steps[measured[-1]] * np.clip((1 - AIMED_AGREEMENT) / shortfall, 0.5, 3))


def steps_to_target(history: History, highest_gap: float) -> float:
    """Local steps still needed if the gap goes on falling as a power of the steps; infinite with no such trend.

    A power law foretells more steps than the geometric fall that strong convexity ends in, so it errs early.
    A gap with a ceiling hardly moves at first, so its odds are what is followed.
    """
    steps, measured = (
        history.local_steps.cumsum(),
        np.flatnonzero((history.gap > 0) & (history.gap < highest_gap)),
    )
    recent = measured[-max(2, len(measured) // 3) :]
    if len(recent) < 2:
        return math.inf
    odds = history.gap[recent] * (1 - 1 / highest_gap) / (1 - history.gap[recent] / highest_gap)
    slope, level = np.polyfit(np.log(steps[recent] / steps[-1]), np.log(odds), 1)
    if slope >= 0 or level > -20 * slope:
        return math.inf
    return max(float(steps[-1] * math.expm1(-level / slope)), 0.0)


def adaptive(
    situation: Situation,
    method: str,
    first_steps: int,
    max_local_steps: int,
    max_rounds: int,
    highest_gap: float,
) -> Decision:
    """The local steps whose rounds reach the target, by the present trend, for the least energy."""
    problem, history = situation.problem, situation.history
    if situation.round == 1:
        _refuse_without_one_round(situation)
    measured, taken = np.flatnonzero(np.isfinite(history.gap)), history.local_steps.sum()
    unmeasured = len(history.gap) - 1 - measured.max(initial=-1)
    if unmeasured > 1 and not measured.size:  # no round has heard everyone, so only the formula is left
        return dynamic(situation, method)

    most = min(max(round(trusted_steps(history, first_steps)), 1), max_local_steps)
    # A weak early trend must not set off a sprint, so the horizon widens only with the steps taken.
    # A validation score is noisy and levels off, so there a good trend must not set off a crawl either.
    horizon = _FIRST_HORIZON_ROUNDS * first_steps + _HORIZON_GROWTH * taken
    least = most if highest_gap < math.inf else max(most, taken)
    needed = np.clip(MARGIN * steps_to_target(history, highest_gap), least, horizon)

    steps = np.unique(np.geomspace(max(most / 8, 1), most, _CANDIDATES).round())
    fastest_s = fastest_round(problem, steps).time_s
    allowed = max(1, np.count_nonzero(fastest_s <= situation.round_limit_s))
    steps, fastest_s = steps[:allowed], fastest_s[:allowed]
    rounds = np.minimum(np.ceil(needed / steps) + 1 + unmeasured, max(max_rounds - situation.round + 1, 1))
    time_s = situation.plannable_s
    each = cheapest_round(problem, steps, np.minimum(time_s / rounds, situation.round_limit_s))
    enough = each.fits & (rounds * steps >= needed)
    if enough.any():
        best = int(np.where(enough, rounds * each.energy_j, np.inf).argmin())
        return situation.cheapest(int(steps[best]), int(rounds[best]), time_s / rounds[best])

    # The trend misses the deadline or the last round allowed: take as many steps as there is room for.
    in_time = time_s // fastest_s
    if in_time[-1] >= rounds[-1]:
        return situation.cheapest(int(steps[-1]), int(rounds[-1]), time_s / rounds[-1])
    best = len(steps) - 1 if in_time[-1] else int((in_time * steps).argmax())
    return situation.cheapest(int(steps[best]), max(int(in_time[best]), 1), round_s=0.0)


def _refuse_without_one_round(situation: Situation) -> None:
    fastest = situation.cheapest(1, 1, 0.0).vehicles
    if fastest.time_s > situation.time_left_s:
        slowest = int((fastest.compute_s + fastest.radio_s).argmax())
        raise DeadlineTooShort(situation.time_left_s, float(fastest.time_s), slowest)
