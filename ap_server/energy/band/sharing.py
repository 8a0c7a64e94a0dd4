"""One round on a shared band, with all vehicles sending at once.

For given routes the round is convex, and one price on the band solves it. If every vehicle is on its best
route at that price, the routes are proved optimal too. If not, branch and bound decides the vehicles in doubt.
"""

import heapq
import math
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Array, BoolArray, FloatArray, IntArray
from ap_server.energy.band import kernels
from ap_server.energy.problem import LN2, SMALLEST, Problem
from ap_server.energy.split import LONGEST_S, RESERVE

TOLERANCE = 1e-8
"""A choice counts as proved optimal if no other can be cheaper by more than this share."""

_MOST_BRANCHES = 200
_BRANCHES_TIMES_VEHICLES = 4000  # the gap falls quickly as the fleet grows, so large fleets branch less


class Choice(NamedTuple):
    """Each vehicle's part in one round, in the order of `priced_round`'s arguments."""

    cpu_hz: FloatArray
    power_w: FloatArray
    station: IntArray
    bandwidth_hz: FloatArray


class Solution(NamedTuple):
    """The cheapest round found, if any is below the cutoff, and an energy that no round is below."""

    bound_j: float
    energy_j: float = math.inf
    choice: Choice | None = None
    steps: float = math.nan
    """The local steps, where they were chosen too."""


class Filled(NamedTuple):
    """What one price achieves. Routes are in doubt where the stations just above and below that price differ."""

    found: Solution
    price: float
    narrow: IntArray
    wide: IntArray


class BandSolver:
    """Solves rounds of one problem. Each starts from the last one's price, so similar rounds are quick."""

    def __init__(self, problem: Problem, flat_out: bool = False) -> None:
        self.problem = problem
        self.total_hz = float(problem.total_bandwidth_hz or math.nan)
        self.mode = kernels.FLAT_OUT if flat_out else kernels.CHEAPEST
        self.places = problem.vehicles if problem.max_relayed is None else problem.max_relayed
        self.places = min(self.places, problem.vehicles)
        self.usable = np.ascontiguousarray(problem.gains >= SMALLEST)
        self.options = options = np.zeros(self.usable.shape, kernels.OPTION)
        for name in ("kappa", "f_max_hz", "p_max_w", "delay_s"):
            options[name] = getattr(problem, name)
        options["step_cycles"] = problem.cycles_per_step
        options["extra_cycles"] = problem.extra_cycles
        options["battery_j"] = math.inf if problem.battery_j is None else problem.battery_j
        options["nats"] = problem.payload_bits * LN2
        options["noise_w_per_hz"] = np.where(
            self.usable, problem.noise_over_gain_w / problem.own_band_hz, np.inf
        )
        least_radio_j = (options["nats"] * options["noise_w_per_hz"]).min(axis=0)
        self.price = min(float(least_radio_j.sum()) / self.total_hz, 1e200)
        """The price of band in joules per hertz, for one round."""

    def prepare(self, steps: float, round_s: float, rounds: float) -> None:
        cycles = self.problem.cycles(steps)
        allowance_j = self.problem.allowance_j(rounds)
        usable_s = min(round_s, LONGEST_S) * (1 - RESERVE)
        kernels.prepare(self.options, self.mode, self.total_hz, cycles, usable_s, allowance_j)

    def room(self, steps: float, round_s: float, rounds: float) -> float:
        """The band over the least that the round needs, less 1. The round fits if this is not negative."""
        self.prepare(steps, round_s, rounds)
        return self._room()

    def _room(self) -> float:
        station = np.empty(self.problem.vehicles, np.int64)
        least_hz = kernels.least_band_hz(self.options, self.usable, self.places, station)
        return float(self.total_hz / least_hz - 1)

    def cheapest(self, steps: float, round_s: float, rounds: float, cutoff_j: float = math.inf) -> Solution:
        """The round of least energy, with batteries that must last for `rounds` such rounds."""
        self.prepare(steps, round_s, rounds)
        return self.branch_on_routes(self.fill, cutoff_j)

    def fill(self, allowed: BoolArray, cutoff_j: float) -> Filled:
        """What one price achieves in the prepared round, on the allowed routes."""
        bound_j, price, energy_j, narrow, wide = kernels.fill_band(
            self.options, allowed, self.mode, self.places, self.total_hz, self.price, cutoff_j
        )
        choice = None
        if energy_j < cutoff_j:
            choice = self.choice(self.options[narrow, np.arange(len(narrow))], narrow)
        if narrow is wide or (narrow == wide).all():
            bound_j = energy_j if energy_j < math.inf else bound_j
        return Filled(Solution(bound_j, energy_j, choice), price, narrow, wide)

    def branch_on_routes(
        self, fill: Callable[[BoolArray, float], Filled], cutoff_j: float = math.inf
    ) -> Solution:
        """The best that `fill` finds below the cutoff, as the routes of the vehicles in doubt are decided."""
        best = Solution(math.inf)
        order = count()
        settled_j = math.inf  # the least bound of the branches in which no route is in doubt

        def tried(allowed: BoolArray) -> Filled:
            nonlocal best, cutoff_j
            filled = fill(allowed, cutoff_j)
            if filled.found.energy_j < cutoff_j:
                best = filled.found
                cutoff_j = best.energy_j
            return filled

        branches = [(0.0, next(order), self.usable)]
        for branch in range(min(_MOST_BRANCHES, 1 + _BRANCHES_TIMES_VEHICLES // self.problem.vehicles)):
            allowed = heapq.heappop(branches)[2]
            found, price, narrow, wide = tried(allowed)
            if not branch:
                self.price = price
            if narrow is not wide and len(in_doubt := (narrow != wide).nonzero()[0]):
                for station in self._between(allowed, price, narrow, wide):
                    tried(np.arange(len(allowed))[:, None] == station)
                k = in_doubt[0]
                without, only = allowed.copy(), allowed.copy()
                without[narrow[k], k] = False
                only[:, k] = np.arange(len(allowed)) == narrow[k]
                for part in (without, only):
                    heapq.heappush(branches, (found.bound_j, next(order), part))
            else:
                settled_j = min(settled_j, found.bound_j)
            if not branches or branches[0][0] >= cutoff_j * (1 - TOLERANCE):
                break
        bound_j = min(settled_j, branches[0][0]) if branches else settled_j
        return best._replace(bound_j=bound_j if bound_j < cutoff_j * (1 - TOLERANCE) else cutoff_j)

    def _between(self, allowed: BoolArray, price: float, narrow: IntArray, wide: IntArray) -> list[IntArray]:
        """The two mixtures of `narrow` and `wide` stations that come closest to filling the band.

        Many like vehicles change route at one price, and the best round moves only some of them. One that
        takes a place at a UAV moves together with one that leaves a place, so the cap always holds.
        """
        kernels.priced_j(self.options, allowed, self.mode, price)
        vehicles = np.arange(len(narrow))
        moves = narrow != wide
        narrow_hz, wide_hz = (self.options["band_hz"][station, vehicles] for station in (narrow, wide))
        turn = np.zeros(len(narrow), np.int64)
        for kind in (moves & (narrow == 0), moves & (wide == 0), moves & (narrow > 0) & (wide > 0)):
            turn[kind] = 1 + np.arange(kind.sum())
        used_hz = narrow_hz.sum() + np.bincount(turn, wide_hz - narrow_hz).cumsum()
        last = int(np.clip((used_hz <= self.total_hz).sum(), 1, turn.max()))
        return [np.where(turn <= moved, wide, narrow) for moved in (last - 1, last)]

    def choice(self, chosen: Array, station: IntArray) -> Choice:
        snr = np.expm1(chosen["nats"] / (chosen["band_hz"] * chosen["airtime_s"]))
        band_hz = np.full(len(station), self.total_hz) if self.mode == kernels.IN_TURN else chosen["band_hz"]
        power_w = np.minimum(chosen["noise_w_per_hz"] * band_hz * snr, chosen["p_max_w"])
        return Choice(chosen["cpu_hz"], power_w, station, band_hz)

    def tangent_planes(self, steps: float, rounds: float, price: float) -> FloatArray:
        """`kernels.tangent_planes` for the plan with these local steps and rounds, at a price for all rounds."""
        self.prepare(steps, self.problem.deadline_s / rounds, rounds)
        return np.asarray(kernels.tangent_planes(self.options, self.usable, self.mode, steps, rounds, price))
