"""What the updates so far say: how many local steps are safe, and how much work the target still needs."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from airloom_core.arrays import FloatArray
from ap_server.control.twin.situation import History

RETURN_ON_STEPS = 0.8
"""A round of i local steps is taken to do i^0.8 of work: more steps help, but less and less."""
AIMED_AGREEMENT = 0.55
"""On a quadratic, ½ is an exact line search, and the slowest direction gains from stopping short of it."""
MOST_SWING = 0.3
"""At 1 the updates diverge. Well before that the gradient stops shrinking, and a proof needs it small."""
_MOST_GROWTH, _MOST_SHRINKING, _LEAST_GROWTH = 3.0, 0.25, 1.25
_SETBACK = 1.15  # a gap that grows by less than this factor may be noise
_STALLED_ROUNDS = 4
_STEADY_SHARE = 0.9


def work_of(local_steps: ArrayLike) -> FloatArray:
    return np.asarray(np.power(local_steps, RETURN_ON_STEPS), float)


def work_done(history: History) -> FloatArray:
    """After each update. One that was taken back did none."""
    return np.asarray((work_of(history.local_steps) * ~history.undone).cumsum())


def trusted_steps(history: History, first: float, sees_gradients: bool) -> float:
    """The most local steps to take: a trust region, which harm, overshooting and swinging all shrink."""
    trusted = first
    for update, steps in enumerate(history.local_steps.tolist()):
        is_setback = update and history.gap[update] > _SETBACK * history.gap[update - 1]
        if history.undone[update] or (is_setback and not sees_gradients):
            trusted = steps * _MOST_SHRINKING
        elif not sees_gradients:
            # Near the target, the drift of many steps can cost more than their speed gains.
            trusted = max(trusted, steps * np.clip(history.gap[update], _LEAST_GROWTH, _MOST_GROWTH))
        elif not math.isnan(agreement := history.agreement[update]):
            # The shortfall from full agreement grows in step with the steps, and the swing more slowly.
            by_loss = (1 - AIMED_AGREEMENT) / max(1 - agreement, 1e-9)
            by_swing = ((1 + MOST_SWING) / max(1 + history.swing[update], 1e-9)) ** 3
            trusted = steps * np.clip(np.fmin(max(by_loss, 0.5), by_swing), _MOST_SHRINKING, _MOST_GROWTH)
    return float(trusted)


def has_stalled(history: History) -> bool:
    """Whether the gap has reached no new low in the last third of the updates, and in the last four at least."""
    gaps = history.gap[np.isfinite(history.gap)]
    return bool(gaps.size) and len(gaps) - 1 - int(gaps.argmin()) >= max(_STALLED_ROUNDS, len(gaps) // 3)


def falls_steadily(history: History) -> bool:
    """Whether nine in ten of the last third of the updates lowered the gap. Near a floor of noise, half do."""
    gaps = history.gap[np.isfinite(history.gap) & ~history.undone]
    changes = np.diff(gaps[-max(_STALLED_ROUNDS, len(gaps) // 3) :])
    return bool(changes.size and np.mean(changes <= 0) >= _STEADY_SHARE)


class WorkLeft(NamedTuple):
    """Bounds on the work that the target still needs. Without a trend they are 0 and infinity."""

    least: float
    most: float


def work_left(history: History, highest_gap: float) -> WorkLeft:
    """Extrapolate the lowest gap so far: as a geometric fall for `least`, and as a power of the work for `most`.

    Descent begins like the second, and is at best like the first. A gap with a ceiling hardly moves at first, so
    its odds are what is followed.
    """
    work = work_done(history)
    gaps = np.fmin.accumulate(history.gap)
    measured = np.flatnonzero((history.gap > 0) & (gaps > 0) & (gaps < highest_gap) & ~history.undone)
    recent = measured[-max(2, len(measured) // 3) :]
    if len(recent) < 2:
        return WorkLeft(0.0, math.inf)
    log_odds = np.log(gaps[recent] * (1 - 1 / highest_gap) / (1 - gaps[recent] / highest_gap))
    done, last = work[-1], work[recent[-1]]
    if log_odds[-1] <= 0:
        return WorkLeft(0.0, 0.0)
    if log_odds[-1] >= log_odds[0]:
        return WorkLeft(math.inf, math.inf)
    least, log_most = (
        log_odds[-1] / -np.polyfit(x, log_odds, 1)[0] for x in (work[recent], np.log(work[recent]))
    )
    most = last * math.exp(log_most) if log_most < 50 else math.inf
    return WorkLeft(max(float(last + least - done), 0.0), max(float(most - done), 0.0))
