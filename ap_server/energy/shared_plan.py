"""The plan of least energy on a shared band: the search over the local steps."""

import math

import numpy as np

from ap_server.energy.band.continuous import cheapest_continuous
from ap_server.energy.band.in_turn import InTurn
from ap_server.energy.band.sharing import TOLERANCE, BandSolver, Solution
from ap_server.energy.deadline import shortest_with_room, too_short
from ap_server.energy.results import Plan, priced_round, repeated
from ap_server.energy.routes import cheapest_routes, taken
from ap_server.energy.search import Floor, bounded_search


def shared_plan(band: BandSolver, continuous: bool, steps: float | None = None) -> Plan:
    """The cheapest plan with the given local steps, or the best ones. Raises `DeadlineTooShort` if none."""
    problem = band.problem
    best = Solution(math.inf)
    best_steps = math.nan
    least_j = math.inf
    bound_j = math.inf

    def energy_j(steps: float, rounds: float, cutoff_j: float = math.inf) -> float:
        nonlocal best, best_steps, least_j, bound_j
        found = band.cheapest(steps, problem.deadline_s / rounds, rounds, cutoff_j / rounds)
        bound_j = min(bound_j, rounds * found.bound_j)
        if rounds * found.energy_j < least_j:
            best = found
            best_steps = steps
            least_j = rounds * found.energy_j
        return rounds * found.energy_j

    if continuous and steps is None and not isinstance(band, InTurn):
        best = cheapest_continuous(band)
        bound_j, least_j, _, best_steps = best
    elif steps is None:
        unsearched_j = bounded_search(
            problem, continuous, energy_j, lambda floor, cutoff_j: _bound_j(band, floor, cutoff_j), TOLERANCE
        )[2]
        bound_j = min(bound_j, unsearched_j)
    else:
        energy_j(steps, float(problem.rounds(steps, continuous)))
    if best.choice is None:  # Either nothing fits, or only the very fastest plan does.
        shortest = shortest_with_room(problem, band.room, continuous, steps)
        energy_j(shortest.local_steps, float(problem.rounds(shortest.local_steps, continuous)))
        if best.choice is None:
            raise too_short(problem, shortest, band.room, continuous)
    gap = 1 - bound_j / least_j
    each = priced_round(problem, best_steps, *best.choice)
    if isinstance(band, InTurn):  # A vehicle's radio time includes its wait for the others' turns.
        delay_s = taken(problem.delay_s, each.station)
        each.radio_s[:] = (each.radio_s - delay_s).sum() + delay_s
    return repeated(problem, each, best_steps, continuous, gap if gap > TOLERANCE else 0.0)


def _bound_j(band: BandSolver, floor: Floor, cutoff_j: float) -> float:
    """An energy that no plan within one interval of local steps is below."""
    problem = band.problem
    total_steps = float(floor.total_steps[0])
    rounds = float(floor.rounds[0])
    corner = band.cheapest(total_steps / rounds, problem.deadline_s / rounds, rounds, cutoff_j / rounds)
    if corner.bound_j >= cutoff_j / rounds:
        return math.inf
    ends = np.column_stack(
        [floor.tangent_total_steps[:, 0] / total_steps, floor.tangent_rounds[:, 0] / rounds]
    )
    if isinstance(band, InTurn) or ends.min() <= 0:
        return rounds * corner.bound_j
    # At one price, each option's cost lies above its tangent plane at the corner, and the best choice among
    # planes is least at an end of a line.
    price = band.price * rounds
    planes = band.tangent_planes(total_steps / rounds, rounds, price)
    planes_j = planes[0][:, None] + np.einsum("ed,drk->rek", np.log(ends), planes[1:])
    ends_j = taken(planes_j, cheapest_routes(planes_j, problem.max_relayed)).sum(axis=-1)
    return max(rounds * corner.bound_j, float(ends_j.min()) - price * band.total_hz)
