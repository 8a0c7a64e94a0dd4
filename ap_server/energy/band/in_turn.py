"""A baseline: all vehicles compute, then each in turn uploads on the whole band, and then delays pass.

A turn of t seconds in an upload phase of T seconds costs what the part t/T of the band would cost for the
whole phase. So the shared band's solver shares out the phase, and only the phase's length is searched here.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ap_server.energy.band import kernels
from ap_server.energy.band.sharing import BandSolver, Solution
from ap_server.energy.problem import Problem
from ap_server.energy.split import LONGEST_S, RESERVE

_GOLDEN = (math.sqrt(5) - 1) / 2
_MOST_DELAYS = 8


class InTurn(BandSolver):
    """A round lasts for the computing phase, all the turns, and the longest delay of a route in use."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.mode = kernels.IN_TURN
        self._open = self.usable
        delays_s = np.where(self._open, problem.delay_s, np.inf)
        choices_s = np.unique(delays_s[np.isfinite(delays_s) & (delays_s >= delays_s.min(axis=0).max())])
        tried = np.linspace(0, len(choices_s) - 1, min(len(choices_s), _MOST_DELAYS))
        self._delays_s = choices_s[tried.round().astype(int)]

    def _phases(self, steps: float, round_s: float, rounds: float) -> Iterator[Callable[[float], float]]:
        """For each longest delay: a function that gives computing a share of the spare time, and its room."""
        cycles = self.problem.cycles(steps)
        least_s = float((cycles / self.problem.f_max_hz).max())
        for delay_s in self._delays_s:
            spare_s = min(round_s, LONGEST_S) * (1 - 2 * RESERVE) - delay_s - least_s
            self.usable = self._open & (self.problem.delay_s <= delay_s)
            self.options["delay_s"] = delay_s

            def room(share: float, spare_s: float = spare_s) -> float:
                speed_hz = cycles / (least_s + share * spare_s)
                self.options["f_max_hz"] = np.minimum(speed_hz, self.problem.f_max_hz)
                return BandSolver.room(self, steps, round_s, rounds)

            if spare_s > 0:
                yield room

    def _roomiest(self, room: Callable[[float], float]) -> float:
        """Only a battery can make slower computing fit where the fastest does not."""
        if self.problem.battery_j is None or room(0) >= 0:
            return 0.0
        return _least(lambda share: -room(share))

    def room(self, steps: float, round_s: float, rounds: float) -> float:
        return max((room(self._roomiest(room)) for room in self._phases(steps, round_s, rounds)), default=-1)

    def cheapest(self, steps: float, round_s: float, rounds: float, cutoff_j: float = math.inf) -> Solution:
        found = [Solution(math.inf)]
        for room in self._phases(steps, round_s, rounds):

            def order(share: float, room: Callable[[float], float] = room) -> tuple[float, float]:
                if (lacking := -room(share)) > 0:
                    return lacking, abs(share - fitting)
                found.append(self.branch_on_routes(self.fill))
                return 0, found[-1].energy_j

            if room(fitting := self._roomiest(room)) >= 0:
                order(fitting)
                _least(order)
        best = min(found, key=lambda solution: solution.energy_j)
        return best._replace(bound_j=min(solution.bound_j for solution in found))


def _least(cost: Callable[[float], float | tuple[float, float]]) -> float:
    """Golden-section search from 0 to 1. It only compares costs, which scipy's searches must subtract."""
    low = 0.0
    high = 1.0
    left = 1 - _GOLDEN
    right = _GOLDEN
    at_left, at_right = cost(left), cost(right)
    while high - low > 1e-8:
        if at_left < at_right:  # type: ignore[operator]
            high, right, at_right = right, left, at_left
            at_left = cost(left := high - _GOLDEN * (high - low))
        else:
            low, left, at_left = left, right, at_right
            at_right = cost(right := low + _GOLDEN * (high - low))
    return left
