"""The continuous plan on a shared band: the branching over routes, with the local steps free in each branch."""

from airloom_core.arrays import BoolArray
from ap_server.energy.band.sharing import TOLERANCE, BandSolver, Filled, Solution
from ap_server.energy.band.steps import search_steps
from ap_server.energy.search import steps_range
from ap_server.energy.split import RESERVE


def cheapest_continuous(band: BandSolver) -> Solution:
    """The plan of least energy, if any fits, and an energy that no plan is below. Both are for all rounds."""
    problem = band.problem
    usable_s = problem.deadline_s * (1 - RESERVE)
    task = (band.mode, band.places, band.total_hz, usable_s, problem.a, problem.v, TOLERANCE / 2)
    start = (problem.v, band.price)

    def fill(allowed: BoolArray, cutoff_j: float) -> Filled:
        nonlocal start
        bound_j, energy_j, steps, chosen, station, start, narrow, wide = search_steps(
            band.options, allowed, task, steps_range(problem, continuous=True), start, cutoff_j
        )
        choice = band.choice(chosen, station) if energy_j < cutoff_j else None
        return Filled(Solution(bound_j, energy_j, choice, steps), start[1], narrow, wide)

    return band.branch_on_routes(fill)
