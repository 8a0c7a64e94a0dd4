"""What a controller knows and what it answers. A controller takes a `Situation` and returns a `Decision`."""

from collections.abc import Callable
from dataclasses import dataclass

from numpy.typing import ArrayLike

from airloom_core.arrays import FloatArray, IntArray
from ap_server.energy import Problem, Round, cheapest_round
from ap_server.energy.round import priced_round
from ap_server.energy.split import Splitter


@dataclass(frozen=True)
class Decision:
    """One round's orders. Get one from a method of `Situation`."""

    local_steps: int
    rounds_left: int
    """How many rounds the controller expects, this one included. 1 makes this the last."""
    vehicles: Round
    """The CPU speed, power and route of each of the situation's devices, and their expected cost."""


@dataclass(frozen=True)
class History:
    """An entry for each update of the global model so far. NaN is what was not measured, or not yet."""

    local_steps: FloatArray
    gap: FloatArray
    """The distance from the target after the update, as a ratio: 1 or less meets it."""
    agreement: FloatArray
    """The fall in training loss, over the fall that the gradient foretold. Below ½ the update overshot."""
    overrun: FloatArray
    """The length of the update's round, over its planned length."""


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
    """Without the reserve; negative once the deadline has passed."""
    history: History
    round_limit_s: float
    """The longest that a round may be planned to last, if `training.round_limit_s` is set."""
    _splitter: Splitter

    @property
    def plannable_s(self) -> float:
        """The problem's deadline, shortened by as much as rounds have been running over their plans."""
        overrun = self.history.overrun
        return self.problem.deadline_s / (max(1.0, float(overrun.mean())) if overrun.size else 1.0)

    def cheapest(self, local_steps: int, rounds_left: int, round_s: float | None = None) -> Decision:
        """The round of least energy within `round_s`, by default an even share of the problem's deadline.

        If there is none, vehicles run flat out and `vehicles.fits` is false.
        """
        round_s = self.problem.deadline_s / max(rounds_left, 1) if round_s is None else round_s
        vehicles = cheapest_round(self.problem, local_steps, min(round_s, self.round_limit_s), self._splitter)
        return Decision(local_steps, rounds_left, vehicles)

    def given(
        self, local_steps: int, rounds_left: int, cpu_hz: ArrayLike, power_w: ArrayLike, via_uav: ArrayLike
    ) -> Decision:
        """A round with speeds, powers and routes of your own choice: one for all, or one for each."""
        vehicles = priced_round(self.problem, local_steps, cpu_hz, power_w, via_uav)
        return Decision(local_steps, rounds_left, vehicles)


Control = Callable[[Situation], Decision]
