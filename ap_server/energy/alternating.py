"""The slides' own method: η for fixed f, p and routes, then those for fixed η, in turn.

It can stop short of the optimum: once every vehicle uses all its time, η has no room to move.
Here η is held as x = ln(1/η), which neither underflows nor rounds to 1.
"""

import math
from contextlib import suppress

import numpy as np

from airloom_core.arrays import FloatArray
from ap_server.energy.deadline import DeadlineTooShort, shortest_deadline
from ap_server.energy.plan import plan_with
from ap_server.energy.problem import LN2, Problem
from ap_server.energy.results import Plan
from ap_server.energy.search import steps_range
from ap_server.energy.split import flat_out_split


def alternating(problem: Problem, continuous: bool) -> Plan:
    """Start from the fastest plan and alternate until the energy stops falling.

    For the integer problem, take the cheaper whole i next to the answer, with f, p and routes solved again;
    if neither fits, the fastest whole i.
    """
    fastest = shortest_deadline(problem, continuous).local_steps
    try:
        start = plan_with(problem, fastest, continuous, flat_out_split)
    except DeadlineTooShort:  # A battery may rule out full speed and power, but not every plan.
        start = plan_with(problem, fastest, continuous)
    steps = _alternate(problem, start)
    for choices in ([steps] if continuous else [max(1, math.floor(steps)), math.ceil(steps)], [fastest]):
        plans = []
        for choice in choices:
            with suppress(DeadlineTooShort):
                plans.append(plan_with(problem, choice, continuous))
        if plans:
            break
    return min(plans, key=lambda plan: plan.energy_j)


def _alternate(problem: Problem, plan: Plan) -> float:
    fewest, most = steps_range(problem, continuous=True)
    for _ in range(100):
        now = plan.local_steps * LN2 / problem.v
        low, high = lambert_bounds(problem, plan)
        # A hair inside the bounds, so that rounding does not push the next plan past the deadline.
        low = min(low * (1 + 1e-9), now)
        high = max(high * (1 - 1e-9), now)
        stepping = _share_in_steps(problem, plan)
        compute_j = float((plan.compute_j * stepping).sum())
        radio_j = float((plan.radio_j + plan.compute_j * (1 - stepping)).sum())
        x = dinkelbach(now * radio_j / max(compute_j, 1e-100 * radio_j), low, high)  # compute_j may underflow
        steps = min(max(x * problem.v / LN2, fewest), most)
        try:
            plan, before = plan_with(problem, steps, continuous=True), plan
        except DeadlineTooShort:
            break
        if plan.energy_j > before.energy_j * (1 - 1e-7):
            break
    return plan.local_steps


def _share_in_steps(problem: Problem, plan: Plan) -> FloatArray:
    """The part of the computing that grows with i. The rest is a cost of each round, as the radio's is."""
    return plan.local_steps * problem.cycles_per_step / problem.cycles(plan.local_steps)


def lambert_bounds(problem: Problem, plan: Plan) -> tuple[float, float]:
    """The range of x = ln(1/η) in which every vehicle meets the deadline with the plan's f, p and route.

    A vehicle's constraint reads η − α·ln η ≤ β, with roots η = −α·W(−exp(−β/α)/α) on W's two real branches.
    """
    from scipy.special import lambertw

    share = problem.a / (plan.rounds * problem.deadline_s)
    stepping = _share_in_steps(problem, plan)
    alpha = share * plan.compute_s * stepping / (plan.local_steps * LN2 / problem.v)
    beta = 1 - share * (plan.radio_s + plan.compute_s * (1 - stepping))
    level = np.maximum(beta / alpha + np.log(alpha), 1 + 1e-15)
    argument = -np.exp(-np.minimum(level, 700))
    small = -lambertw(argument, 0).real
    large = -lambertw(argument, -1).real
    for _ in range(7):  # Where W's argument underflows, its defining equation converges at once.
        large = np.where(level > 700, level + np.log(large), large)
    return max(float(-np.log(alpha * large).min()), 1e-13), float((beta / alpha - small).min())


def dinkelbach(radio: float, low: float, high: float) -> float:
    """The x in [low, high] that minimises (x + radio)/(1 − e⁻ˣ), to which the energy is proportional."""
    x = min(max(1.0, low), high)
    for _ in range(100):
        ratio = (x + radio) / -math.expm1(-x)
        x, before = min(max(math.log(ratio), low), high), x
        if abs(x - before) <= 1e-12 * x:
            break
    return x
