"""The global optimum over η, CPU speed, power and route."""

import math

import numpy as np

from airloom_core.arrays import FloatArray
from ap_server.energy.deadline import shortest_deadline
from ap_server.energy.plan import plan_on_shared_band, plan_with
from ap_server.energy.private import within_batteries
from ap_server.energy.problem import Problem
from ap_server.energy.results import Plan
from ap_server.energy.routes import cheapest_routes, taken
from ap_server.energy.search import Floor, best_steps, least_time_s
from ap_server.energy.split import ROUNDING, Splitter, cheapest_split

TOLERANCE = 1e-9
"""No plan is cheaper than the one returned by more than this share."""


def optimal(problem: Problem, continuous: bool, splitter: Splitter = cheapest_split) -> Plan:
    """The plan of least energy. Given i and n the vehicles separate, so only i is searched."""
    if problem.total_bandwidth_hz is not None:
        return plan_on_shared_band(problem, continuous, splitter)

    def total_j(by_route: FloatArray) -> FloatArray:
        return np.asarray(taken(by_route, cheapest_routes(by_route, problem.max_relayed)).sum(axis=-1))

    def energy_j(steps: FloatArray, rounds: FloatArray) -> FloatArray:
        split = splitter(problem, steps, problem.deadline_s / rounds)
        return rounds * total_j(within_batteries(problem, split, rounds).energy_j)

    def bound_j(floor: Floor) -> FloatArray:
        # On one route a vehicle's energy is convex in (total steps, rounds), so its tangent plane at the
        # corner lies below it. The best choice among planes is concave, and so least at an end of a line.
        split = splitter(problem, floor.total_steps / floor.rounds, problem.deadline_s / floor.rounds)
        possible = split.fits & (least_time_s(problem, floor) <= problem.deadline_s * ROUNDING)
        corner_j = np.where(possible, floor.rounds[:, None] * split.energy_j, np.inf)
        cycle_j = problem.kappa * split.cpu_hz**2 + split.price_w / split.cpu_hz
        step_j = problem.cycles_per_step * cycle_j
        airtime_s = np.where(possible, split.airtime_s, 0)
        round_j = split.power_w * airtime_s + split.price_w * (airtime_s + problem.delay_s[:, None])
        round_j += problem.extra_cycles * cycle_j
        more_steps = floor.tangent_total_steps - floor.total_steps
        more_rounds = floor.tangent_rounds - floor.rounds
        left, right = (
            corner_j + steps[:, None] * step_j + rounds[:, None] * round_j
            for steps, rounds in zip(more_steps, more_rounds, strict=True)
        )
        if problem.battery_j is not None:
            drained = np.maximum(corner_j, np.minimum(left, right)) > problem.battery_j
            corner_j[drained] = left[drained] = right[drained] = np.inf
        return np.maximum(total_j(corner_j), np.minimum(total_j(left), total_j(right)))

    steps, least_j = best_steps(problem, continuous, energy_j, bound_j, TOLERANCE)
    if math.isinf(least_j):  # Either nothing fits, or only the very fastest plan does.
        steps = shortest_deadline(problem, continuous, splitter=splitter).local_steps
    return plan_with(problem, steps, continuous, splitter)
