"""The cheapest plan for a given number of local steps."""

import numpy as np

from ap_server.energy.deadline import room_of, shortest_deadline, too_short
from ap_server.energy.private import private_rounds
from ap_server.energy.problem import Problem
from ap_server.energy.results import PER_VEHICLE, Plan, Round, repeated
from ap_server.energy.split import Splitter, cheapest_split, flat_out_split


def plan_with(problem: Problem, steps: float, continuous: bool, splitter: Splitter = cheapest_split) -> Plan:
    """The cheapest plan with this many local steps. Raises `DeadlineTooShort` if there is none."""
    if problem.total_bandwidth_hz is not None:
        return plan_on_shared_band(problem, continuous, splitter, steps)
    rounds = np.array([problem.rounds(steps, continuous)])
    found = private_rounds(problem, np.array([steps], float), problem.deadline_s / rounds, rounds, splitter)
    if not found.fits[0]:
        shortest = shortest_deadline(problem, continuous, steps, splitter)
        raise too_short(problem, shortest, room_of(problem, splitter), continuous)
    each = Round(fits=found.fits[0], **{name: getattr(found, name)[0] for name in PER_VEHICLE})
    return repeated(problem, each, steps, continuous)


def plan_on_shared_band(
    problem: Problem, continuous: bool, splitter: Splitter, steps: float | None = None
) -> Plan:
    """The shared band's solver is imported only here, when needed, because it loads numba."""
    from ap_server.energy.band.sharing import BandSolver
    from ap_server.energy.shared_plan import shared_plan

    return shared_plan(BandSolver(problem, flat_out=splitter is flat_out_split), continuous, steps)
