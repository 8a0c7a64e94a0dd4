"""The shortest deadline that can be met, and the error for a shorter one."""

import math
from collections.abc import Callable
from decimal import ROUND_CEILING, Context
from functools import partial
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import FloatArray
from airloom_core.errors import Infeasible
from ap_server.energy.private import private_room
from ap_server.energy.problem import LARGEST, SMALLEST, Problem
from ap_server.energy.routes import fastest_routes, taken
from ap_server.energy.search import Floor, best_steps, bounded_search, least_time_s
from ap_server.energy.split import LONGEST_S, Splitter, cheapest_split, flat_out_s, flat_out_split

Room = Callable[[float, float, float], float]
"""From local steps, a round's time and the rounds that batteries must last, to 0 or more if the round fits."""

_MARGIN = 1 + 1e-11  # so that a shortest time still fits after rounding


class Shortest(NamedTuple):
    """The shortest feasible deadline, the vehicle that sets it (counted from 0), and the i that meets it."""

    deadline_s: float
    vehicle: int
    local_steps: float


class DeadlineTooShort(Infeasible):
    """No plan meets `deadline_s`. `shortest_deadline_s` is infinite if `vehicle` can meet no deadline.

    `cause` is `speed`, `band`, `battery` or `route`.
    """

    def __init__(
        self, deadline_s: float, shortest_deadline_s: float, vehicle: int, cause: str = "speed"
    ) -> None:
        super().__init__(deadline_s, shortest_deadline_s, vehicle, cause)
        self.cause = cause
        self.deadline_s, self.shortest_deadline_s, self.vehicle = deadline_s, shortest_deadline_s, vehicle

    def __str__(self) -> str:
        if math.isinf(self.shortest_deadline_s) and self.cause == "battery":
            return (
                f"no deadline can be met: the battery of vehicle {self.vehicle} does not last for all rounds; "
                "raise its battery_j, or leave the vehicle out"
            )
        if math.isinf(self.shortest_deadline_s):
            return (
                f"no deadline can be met: vehicle {self.vehicle} is left with no route; "
                "give it a gain above 0 on a route that the method allows, or raise max_relayed if it is set"
            )
        # Rounded up, so that the printed deadline works when it is typed back in.
        shortest = float(Context(prec=7, rounding=ROUND_CEILING).create_decimal(self.shortest_deadline_s))
        limit = {
            "band": f"the shared band, in which vehicle {self.vehicle} is the slowest",
            "battery": f"the batteries, of which that of vehicle {self.vehicle} is the tightest",
        }.get(self.cause, f"vehicle {self.vehicle} at full CPU speed and power")
        return (
            f"deadline_s: no plan meets {self.deadline_s:.10g} s; the shortest feasible deadline is "
            f"{shortest:.7g} s, set by {limit}"
        )


def too_short(problem: Problem, shortest: Shortest, room: Room, continuous: bool) -> DeadlineTooShort:
    """The error for a deadline below the shortest, with the limit that sets it."""
    cause = "speed" if problem.total_bandwidth_hz is None else "band"
    if math.isinf(_flat_out(problem, False, shortest.local_steps).deadline_s):
        cause = "route"
    elif _set_by_battery(problem, room, shortest, continuous):
        cause = "battery"
    return DeadlineTooShort(problem.deadline_s, shortest.deadline_s, shortest.vehicle, cause)


def _set_by_battery(problem: Problem, room: Room, shortest: Shortest, continuous: bool) -> bool:
    """Whether a shorter deadline could be met without the batteries."""
    round_s = shortest.deadline_s / float(problem.rounds(shortest.local_steps, continuous)) * (1 - 1e-9)
    return problem.battery_j is not None and room(shortest.local_steps, min(round_s, LONGEST_S), 0) >= 0


def room_of(problem: Problem, splitter: Splitter = cheapest_split) -> Room:
    """The test of whether a round of this problem fits."""
    if problem.total_bandwidth_hz is None:
        return partial(private_room, problem, splitter)
    from ap_server.energy.band.sharing import BandSolver

    return BandSolver(problem, flat_out=splitter is flat_out_split).room


def shortest_round_s(
    problem: Problem, room: Room, steps: float, rounds: float, longest_s: float = LONGEST_S
) -> float:
    """The least time that a round fits in; infinite if it does not fit in `longest_s`."""
    from scipy.optimize import brentq

    if room(steps, longest_s, rounds) < 0:
        return math.inf
    low = float((problem.cycles(steps) / problem.f_max_hz).max()) / _MARGIN
    while room(steps, high := min(4 * low, longest_s), rounds) < 0:
        low = high
    least_s = float(brentq(lambda s: room(steps, s, rounds), low, high, xtol=1e-300, rtol=1e-12, disp=False))
    margin = _MARGIN
    while least_s * margin < high and room(steps, least_s * margin, rounds) < 0:
        margin *= margin
    return least_s * margin


def shortest_deadline(
    problem: Problem,
    continuous: bool = False,
    local_steps: float | None = None,
    splitter: Splitter = cheapest_split,
) -> Shortest:
    """The least time in which all rounds can be run, with the given local steps or the best ones."""
    if problem.total_bandwidth_hz is None and problem.battery_j is None:
        return _flat_out(problem, continuous, local_steps)
    return shortest_with_room(problem, room_of(problem, splitter), continuous, local_steps)


def shortest_with_room(problem: Problem, room: Room, continuous: bool, local_steps: float | None) -> Shortest:
    """`shortest_deadline` where a shared band or a battery leaves it no closed form."""

    def deadline_s(steps: float, rounds: float, least_s: float = math.inf) -> float:
        return rounds * shortest_round_s(problem, room, steps, rounds, min(least_s / rounds, LONGEST_S))

    def bound_s(floor: Floor, least_s: float) -> float:
        steps, rounds = float(floor.total_steps[0] / floor.rounds[0]), float(floor.rounds[0])
        return 0 if room(steps, min(least_s / rounds * (1 - 1e-10), LONGEST_S), rounds) >= 0 else math.inf

    if local_steps is None:
        local_steps = bounded_search(problem, continuous, deadline_s, bound_s, tolerance=0)[0]
    rounds = float(problem.rounds(local_steps, continuous))
    shortest = _flat_out(problem, continuous, local_steps)._replace(
        deadline_s=deadline_s(local_steps, rounds)
    )
    if not _set_by_battery(problem, room, shortest, continuous):
        return shortest
    split = cheapest_split(problem, np.array([local_steps]), np.array([shortest.deadline_s / rounds]))
    used = split.energy_j[:, 0] / np.clip(problem.allowance_j(rounds), SMALLEST, LARGEST)
    tightest = taken(used, fastest_routes(used, problem.max_relayed))
    return shortest._replace(vehicle=int(np.where(problem.allowance_j(1) < math.inf, tightest, 0).argmax()))


def _flat_out(problem: Problem, continuous: bool, local_steps: float | None) -> Shortest:
    """The shortest deadline at f_max and p_max on each vehicle's own band, whatever the batteries hold."""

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
