"""The shortest deadline that can be met, and the error for a shorter one."""

import math
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import FloatArray
from airloom_core.errors import Infeasible
from ap_server.energy.problem import Problem
from ap_server.energy.round import fastest_routes, taken
from ap_server.energy.search import best_steps, least_time_s
from ap_server.energy.split import flat_out_s


class Shortest(NamedTuple):
    """The shortest feasible deadline, the vehicle that sets it (counted from 0), and the i that meets it."""

    deadline_s: float
    vehicle: int
    local_steps: float


class DeadlineTooShort(Infeasible):
    """No plan meets `deadline_s`. `shortest_deadline_s` is infinite if `vehicle` has no route at all."""

    def __init__(self, deadline_s: float, shortest_deadline_s: float, vehicle: int) -> None:
        super().__init__(deadline_s, shortest_deadline_s, vehicle)
        self.deadline_s, self.shortest_deadline_s, self.vehicle = deadline_s, shortest_deadline_s, vehicle

    def __str__(self) -> str:
        if math.isinf(self.shortest_deadline_s):
            return (
                f"no deadline can be met: vehicle {self.vehicle} is left with no route; "
                "give it a gain above 0 on a route that the method allows, or raise max_relayed if it is set"
            )
        # Rounded up, so that the printed deadline works when it is typed back in.
        shortest = float(Context(prec=7, rounding=ROUND_CEILING).create_decimal(self.shortest_deadline_s))
        return (
            f"deadline_s: no plan meets {self.deadline_s:.10g} s; the shortest feasible deadline is "
            f"{shortest:.7g} s, set by vehicle {self.vehicle} at full CPU speed and power"
        )


def shortest_deadline(
    problem: Problem, continuous: bool = False, local_steps: float | None = None
) -> Shortest:
    """The least time in which all rounds can be run, with the given local steps or the best ones."""

    def on_fastest_routes(time_s: FloatArray) -> FloatArray:
        return taken(time_s, fastest_routes(time_s, problem.max_relayed))

    if local_steps is None:
        local_steps, _ = best_steps(
            problem,
            continuous,
            cost=lambda steps, rounds: rounds * on_fastest_routes(flat_out_s(problem, steps)).max(axis=-1),
            bound=lambda floor: on_fastest_routes(least_time_s(problem, floor)).max(axis=-1),
            tolerance=1e-12,
        )
    round_s = on_fastest_routes(flat_out_s(problem, np.array([local_steps])))[0]
    deadline_s = float(problem.rounds(local_steps, continuous) * round_s.max())
    return Shortest(deadline_s, int(round_s.argmax()), local_steps)
