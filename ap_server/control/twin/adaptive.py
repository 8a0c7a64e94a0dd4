"""The controller that steers by measured progress. docs/twin.md gives its rules and their reasons.

Each round it plans the formula's whole run as a yardstick, for the work that a target usually needs and for a sane
price. It then spreads the work that it expects over the time left, in the rounds that cost least.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from airloom_core.scenario.twin import NOMINAL_A
from ap_server.control.twin.formula import plan_or_fastest
from ap_server.control.twin.situation import Decision, Situation
from ap_server.control.twin.trend import (
    WorkLeft,
    falls_steadily,
    has_stalled,
    trusted_steps,
    work_done,
    work_left,
    work_of,
)
from ap_server.energy import DeadlineTooShort, Problem
from ap_server.energy.private import private_rounds
from ap_server.energy.problem import SMALLEST

USUAL_PRICE = 1.4
"""What it plans to spend at most, in the formula's energies, while no trend promises the target."""
MOST_PRICE_SURE, MOST_PRICE_DOUBTFUL = 20.0, 2.5
"""The same once a trend does. A trend is sure if its gap is proved in every round, and falls without noise."""
_MARGIN = 1.3  # on the work that a trend foretells
_DOUBT = 3.0  # a further margin, on all the work, for the trend of a validation score or of an estimated gap
_OVERTIME = 1.3  # past the formula's work, there is always time for this many times the work done
_HASTE = 1.1  # a round may cost this much more for the sake of keeping time in hand
_STAKE = 1.2  # without gradients, more steps may cost this many times a round of the formula
_CANDIDATES = 12


class _Yardstick(NamedTuple):
    """The formula's whole run at the present gains, or as much of it as fits the deadline."""

    steps: float
    rounds: float
    round_s: float
    round_j: float
    problem: Problem
    """The problem with its bands as each vehicle's own, so that many candidates can be priced at once."""

    @property
    def work(self) -> float:
        return self.rounds * float(work_of(self.steps))


class _Course(NamedTuple):
    """Rounds of equal length for the time left."""

    steps: int
    rounds: int
    price: float
    """In the formula's energies; infinite if they do not fit the time."""
    suffices: bool = True
    """False if so few rounds are allowed that they do less than the work asked for."""


def hedged_work(done: float, ceiling: float) -> float:
    """The work to spread over the time left, if the whole is log-uniform between `done` and a far `ceiling`.

    Work at pace v costs v² a unit, and the unit at w is needed with chance G = done/w. The expected cost is least
    with v ∝ G^(−1/3), which starts at ∫G^(1/3)dw over the time. At worst that costs 1.35 times an even pace.
    """
    return float(1.5 * done ** (1 / 3) * max(ceiling ** (2 / 3) - done ** (2 / 3), 0.0))


class Adaptive:
    remembers = ("deadline_s", "spent", "allowed")

    def __init__(
        self,
        method: str,
        first_steps: int,
        max_local_steps: int,
        max_rounds: int,
        max_price: float | None,
        highest_gap: float,
        sees_gradients: bool,
        normalises_updates: bool,
        dropouts: bool,
        mini_batches: bool,
        slowdown: float,
        vehicles: int,
    ) -> None:
        self._method = method if method == "max_power" else "optimal"
        self._first_steps, self._max_steps, self._max_rounds = first_steps, max_local_steps, max_rounds
        self._highest_gap, self._sees_gradients = highest_gap, sees_gradients
        self._normalises_updates = normalises_updates
        self._dropouts = dropouts
        self._sees_overshooting = sees_gradients and not mini_batches
        self._slowdown, self._vehicles = slowdown, vehicles
        self._proved = highest_gap < math.inf
        self._doubtful_price = max_price or MOST_PRICE_DOUBTFUL
        self._max_price = (max_price or MOST_PRICE_SURE) if self._proved else self._doubtful_price
        self.deadline_s = 0.0
        """The time that there was for all rounds."""
        self.spent, self.allowed = 0.0, min(USUAL_PRICE, self._max_price)
        """In the formula's energies, each round at its own gains."""

    def __call__(self, situation: Situation) -> Decision:
        if not self.deadline_s:
            self.deadline_s = situation.problem.deadline_s
        if situation.round == 1:
            _refuse_without_one_round(situation)
        formula = self._yardstick(situation)
        course = self._choose(situation, formula)
        decision = situation.cheapest(course.steps, course.rounds, _round_s(situation, formula, course))
        self.spent += float(decision.vehicles.energy_j) / (formula.rounds * formula.round_j)
        return replace(decision, guarded=True, safe_steps=self._safe_steps(formula))

    def _yardstick(self, situation: Situation) -> _Yardstick:
        problem = situation.problem
        time_s = max(self.deadline_s * situation.plannable_s / problem.deadline_s, SMALLEST)
        problem = replace(problem, deadline_s=time_s, a=max(problem.a, NOMINAL_A), battery_j=None)
        plan = plan_or_fastest(problem, self._method)
        if (limited_s := plan.rounds * situation.round_limit_s) < time_s:
            plan = plan_or_fastest(replace(problem, deadline_s=max(limited_s, SMALLEST)), self._method)
        if problem.total_bandwidth_hz is not None:
            noise_w = np.maximum(problem.noise_w * plan.bandwidth_hz / problem.total_bandwidth_hz, SMALLEST)
            problem = replace(
                problem, total_bandwidth_hz=None, bandwidth_hz=plan.bandwidth_hz, noise_w=noise_w
            )
        rounds = max(plan.rounds * min(time_s / plan.time_s, 1.0), 1.0)
        return _Yardstick(plan.local_steps, rounds, time_s / rounds, plan.energy_j / plan.rounds, problem)

    def _choose(self, situation: Situation, formula: _Yardstick) -> _Course:
        history = situation.history
        done = float(work_done(history).max(initial=0))
        most = self._most_steps(situation, formula)
        left = work_left(history, self._highest_gap)
        usual = max(formula.work, _OVERTIME * done)

        if np.any(history.gap[-1:] <= 1) or self._is_hopeless(situation, formula, done, left):
            return _Course(int(min(most, formula.steps)), 1, 0.0)

        likely = done + _MARGIN * math.sqrt(left.least * left.most) if left.most < math.inf else 0.0
        is_exact = self._proved and len(situation.devices) == self._vehicles and not self._dropouts
        is_sure = is_exact and self._sees_overshooting and falls_steadily(history)
        if likely > usual and (is_sure or done + left.least > usual):
            work = hedged_work(done, max(likely, _OVERTIME * done))
            course = self._course(situation, formula, most, work)
            most_price = self._max_price if is_sure else self._doubtful_price
            if course.suffices and self.spent + course.price <= most_price:
                self.allowed = max(self.allowed, min(USUAL_PRICE * self.spent, most_price))
                return course

        doubt = 1.0 if is_exact else _DOUBT
        ceiling = min(usual, doubt * (_OVERTIME * done + _MARGIN * left.most))
        work = hedged_work(done or float(work_of(min(most, formula.steps))), ceiling)
        # The pace must start high enough to reach the ceiling, if it grows evenly up to full speed.
        work = max(work, min(ceiling - done, 2 * (ceiling - done) - _most_work(situation, formula)))
        while True:
            course = self._course(situation, formula, most, work, spare=work > 1)
            if self.spent + course.price <= self.allowed or work <= 1:
                return course
            work = min(work, course.rounds * float(work_of(most))) / 1.5

    def _most_steps(self, situation: Situation, formula: _Yardstick) -> int:
        first = max(formula.steps, self._first_steps)
        trusted = trusted_steps(situation.history, first, self._sees_gradients)
        if self._normalises_updates or has_stalled(situation.history):
            trusted = min(trusted, formula.steps)
        return min(max(round(trusted), self._safe_steps(formula)), self._max_steps)

    def _safe_steps(self, formula: _Yardstick) -> int:
        """Only gradients around steps without noise can show that fewer steps than the formula's would do better."""
        return 1 if self._sees_overshooting else max(round(formula.steps), 1)

    def _is_hopeless(self, situation: Situation, formula: _Yardstick, done: float, left: WorkLeft) -> bool:
        """Whether half the usual work has left the target far off, and even the hopeful trend is no help."""
        return (
            done > formula.work / 2
            and len(situation.devices) == self._vehicles  # otherwise a newcomer's data may change the trend
            and left.least > self._max_price * max(formula.work, done)
            and float(np.nanmin(situation.history.gap)) > 2
        )

    def _course(
        self, situation: Situation, formula: _Yardstick, most: int, work: float, spare: bool = True
    ) -> _Course:
        """The cheapest way to do `work` in the time left, with a round to `spare` in case it is not enough."""
        fewest = min(self._safe_steps(formula), most) if spare else 1  # a last round takes what time is left
        steps = np.unique(np.geomspace(fewest, most, _CANDIDATES).round())
        needed = work / work_of(steps)
        # A straggler must not be able to use up the time left in one round.
        cautious = min(2 * self._slowdown, situation.plannable_s / formula.round_s) * (self._slowdown > 1)
        room = max(self._max_rounds - situation.round + 1, 1)
        rounds = np.minimum(np.maximum(needed, max(2, cautious) if spare else 1), room)
        round_s = np.minimum(situation.plannable_s / rounds, situation.round_limit_s)
        each = private_rounds(formula.problem, steps, np.maximum(round_s, 0), rounds, situation.splitter)
        total_j = np.where(each.fits, rounds * each.energy_j, np.inf)

        wishes: list[ArrayLike] = [needed <= room]
        if not situation.history.gap.size:  # one round may be all that an easy target needs
            wishes.append(each.energy_j <= USUAL_PRICE * formula.round_j)
        if (battery_j := situation.problem.battery_j) is not None:
            wishes.append((rounds[:, None] * (each.compute_j + each.radio_j) <= battery_j).all(axis=1))
        if not self._sees_gradients and (needed <= room).any():
            # The extra steps may gain nothing, and then as many rounds are needed as the formula takes.
            wishes.append((steps <= formula.steps) | (each.energy_j <= _STAKE * formula.round_j))
        price = total_j / (formula.rounds * formula.round_j)
        chosen = each.fits.copy()
        for wish in wishes:
            granted = np.logical_and(chosen, wish)
            chosen = granted if granted.any() else chosen
        if (needed[chosen] > room).all() and chosen.any():  # too few rounds are allowed: do the most in them
            best = int(np.flatnonzero(chosen)[-1])
        else:
            best = int(np.where(chosen, price, np.inf).argmin())
        return _Course(
            int(steps[best]), math.ceil(rounds[best]), float(price[best]), bool(needed[best] <= room)
        )


def _most_work(situation: Situation, formula: _Yardstick) -> float:
    """What the time left would hold in the formula's rounds at full speed."""
    steps = np.array([formula.steps])
    fastest = private_rounds(formula.problem, steps, np.zeros(1), np.ones(1), situation.splitter)
    return float(work_of(formula.steps) * situation.plannable_s / fastest.time_s[0])


def _round_s(situation: Situation, formula: _Yardstick, course: _Course) -> float:
    """An even share of the time left, or less, down to the formula's, where that costs next to nothing."""
    even_s = max(situation.plannable_s, SMALLEST) / course.rounds
    if even_s > situation.round_limit_s:  # the limit leaves time in hand already
        return situation.round_limit_s
    lengths_s = np.geomspace(even_s, min(even_s, formula.round_s), _CANDIDATES)
    ones = np.ones(_CANDIDATES)
    each = private_rounds(formula.problem, course.steps * ones, lengths_s, ones, situation.splitter)
    return float(lengths_s[each.fits & (each.energy_j <= _HASTE * each.energy_j[0])].min(initial=even_s))


def _refuse_without_one_round(situation: Situation) -> None:
    fastest = situation.cheapest(1, 1, 0.0).vehicles
    if fastest.time_s > situation.time_left_s:
        slowest = int((fastest.compute_s + fastest.radio_s).argmax())
        raise DeadlineTooShort(situation.time_left_s, float(fastest.time_s), slowest)
