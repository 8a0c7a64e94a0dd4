"""What a controller knows and what it answers. A controller takes a `Situation` and returns a `Decision`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from airloom_core.arrays import BoolArray, FloatArray, IntArray
from ap_server.energy import Problem, Round, cheapest_round
from ap_server.energy.round import priced_round
from ap_server.energy.routes import taken
from ap_server.energy.split import Splitter


@dataclass(frozen=True)
class Decision:
    """One round's orders. Get one from a method of `Situation`."""

    local_steps: int
    rounds_left: int
    """How many rounds the controller expects, this one included. 1 makes this the last."""
    vehicles: Round
    """The CPU speed, power, band and station of each of the situation's devices, and their expected cost."""
    guarded: bool = False
    """Whether to keep the best model: to take back an update that does harm, to end a round whose gradient is
    misled by missing vehicles, and to end the run on the best model if the target is missed."""
    safe_steps: int = 1
    """A `guarded` update of this many local steps or fewer is never taken back."""


@dataclass(frozen=True)
class History:
    """An entry for each update of the global model so far. NaN is what was not measured, or not yet."""

    local_steps: FloatArray
    gap: FloatArray
    """The distance from the target after the update, as a ratio: 1 or less meets it. It is an estimate where
    a proof missed a vehicle."""
    agreement: FloatArray
    """The fall in training loss, over the fall that the gradient foretold. Below ½ the update overshot."""
    overrun: FloatArray
    """The length of the update's round, over its planned length."""
    undone: BoolArray
    """Whether the update was taken back, under a `guarded` decision."""
    swing: FloatArray
    """The part of the gradient that the update reversed: −∇F(after)ᵀ∇F(before)/‖∇F(before)‖²."""


@dataclass(frozen=True)
class Situation:
    """The start of a round in which at least one vehicle takes part."""

    round: int
    """Counted from 1."""
    devices: IntArray
    """The vehicles that take part. The arrays of `problem` and of a decision are in this order."""
    problem: Problem
    """The energy problem as it stands: the present gains, and as the deadline the time left less a reserve."""
    time_left_s: float
    """The time to the deadline, less the reserve; negative once the deadline has passed."""
    history: History
    round_limit_s: float
    """The longest that a round may be planned to last, if `training.round_limit_s` is set."""
    splitter: Splitter
    """How a vehicle divides a round between computing and sending, under `twin.method`."""

    @property
    def plannable_s(self) -> float:
        """The problem's deadline, shortened by as much as rounds have been running over their plans."""
        overrun = self.history.overrun
        return self.problem.deadline_s / (max(1.0, float(overrun.mean())) if overrun.size else 1.0)

    def cheapest(self, local_steps: int, rounds_left: int, round_s: float | None = None) -> Decision:
        """The round of least energy within `round_s`, by default an even share of the problem's deadline.

        Each battery is to last for `rounds_left` such rounds. If that cannot be, `vehicles.fits` is false, and
        the round keeps to the time alone. If that cannot be either, it is the fastest.
        """
        problem = self.problem
        rounds = max(rounds_left, 1)
        round_s = min(problem.deadline_s / rounds if round_s is None else round_s, self.round_limit_s)
        vehicles = cheapest_round(problem, local_steps, round_s, self.splitter, rounds=rounds)
        if not vehicles.fits and problem.battery_j is not None:
            draining = cheapest_round(replace(problem, battery_j=None), local_steps, round_s, self.splitter)
            vehicles = replace(draining, fits=vehicles.fits) if draining.fits else vehicles
        return Decision(local_steps, rounds_left, vehicles)

    def given(
        self,
        local_steps: int,
        rounds_left: int,
        cpu_hz: ArrayLike,
        power_w: ArrayLike,
        via_uav: ArrayLike,
        bandwidth_hz: ArrayLike | None = None,
    ) -> Decision:
        """A round with speeds, powers and routes of your own choice: one for all, or one for each.

        `via_uav` is true or false, or the number of a station. A shared band is split equally by default.
        """
        vehicles = priced_round(self.problem, local_steps, cpu_hz, power_w, via_uav, bandwidth_hz)
        return Decision(local_steps, rounds_left, vehicles)


Control = Callable[[Situation], Decision]


def broken_rule(decision: Decision, problem: Problem) -> str | None:
    """The first thing that every decision must give and this one does not."""
    each = decision.vehicles
    counts = (decision.local_steps, decision.rounds_left)
    rules = {
        "whole numbers of local steps and rounds left, 1 or more": all(n >= 1 and n % 1 == 0 for n in counts),
        "CPU speeds above 0 and up to devices.cpu_hz": (each.cpu_hz > 0) & (each.cpu_hz <= problem.f_max_hz),
        "powers above 0 and up to devices.power_w": (each.power_w > 0) & (each.power_w <= problem.p_max_w),
        "routes whose gain is above 0": taken(problem.gains, each.station) > 0,
        "at most twin.max_relayed vehicles to the UAV": problem.max_relayed is None
        or each.via_uav.sum() <= problem.max_relayed,
    }
    if (band_hz := problem.total_bandwidth_hz) is None:
        rules["no bandwidth_hz, unless the band is shared"] = each.bandwidth_hz == problem.bandwidth_hz
    else:
        fits = (each.bandwidth_hz > 0) & (each.bandwidth_hz.sum() <= band_hz * (1 + 1e-9))
        rules["bands above 0 that add up to at most channel.total_bandwidth_hz"] = fits
    return next((rule for rule, kept in rules.items() if not np.all(kept)), None)
