"""The controllers that trust the slides' formula n = a/(1−η)."""

import math
from dataclasses import fields, replace

import numpy as np

from airloom_core.arrays import Array
from ap_server.control.twin.situation import Decision, Situation, broken_rule
from ap_server.energy import DeadlineTooShort, Plan, Problem, Round, solve
from ap_server.energy.problem import LEAST_A, LN2, SMALLEST
from ap_server.energy.routes import taken

_PER_VEHICLE = [field.name for field in fields(Round) if field.name not in ("fits", "via_uav")]


def plan_or_fastest(problem: Problem, method: str, refuse_past_s: float = math.inf) -> Plan:
    """The method's plan or, if none fits, its fastest. If that needs more than `refuse_past_s`, it is an error."""
    try:
        return solve(problem, method)
    except DeadlineTooShort as error:
        if error.shortest_deadline_s > refuse_past_s:
            raise
        if problem.battery_j is not None:  # a battery that will not last must not set off a sprint
            return plan_or_fastest(replace(problem, battery_j=None), method)
        return solve(replace(problem, deadline_s=error.shortest_deadline_s * (1 + 1e-9)), method)


def _plan(situation: Situation, problem: Problem, method: str) -> Plan:
    """At the start, a deadline that no plan meets is an error."""
    return plan_or_fastest(problem, method, situation.time_left_s if situation.round == 1 else math.inf)


def dynamic(situation: Situation, method: str) -> Decision:
    """Solve again each round, for the time left and a − Σ(1−η) in place of a."""
    problem = situation.problem
    done = -np.expm1(situation.history.local_steps * (-LN2 / problem.v)).sum()
    left = replace(problem, a=max(problem.a - done, LEAST_A), deadline_s=max(situation.plannable_s, SMALLEST))
    plan = _plan(situation, left, method)
    return situation.cheapest(int(plan.local_steps), int(plan.rounds), left.deadline_s / plan.rounds)


class Static:
    """Solve once. A vehicle that comes later, or whose route is closed, fits in with the first plan's rounds."""

    remembers = ("steps", "rounds", "round_s", "planned", "orders")

    def __init__(self, method: str, vehicles: int) -> None:
        self.method = method
        self.steps = 0
        self.rounds = 0
        self.round_s = math.nan
        self.planned = np.zeros(vehicles, bool)
        self.orders: dict[str, Array] = {
            name: np.zeros(vehicles, np.int64 if name == "station" else float) for name in _PER_VEHICLE
        }

    def __call__(self, situation: Situation) -> Decision:
        problem, devices = situation.problem, situation.devices
        if not self.steps:
            plan = _plan(situation, problem, self.method)
            self.steps, self.rounds = int(plan.local_steps), int(plan.rounds)
            self.round_s = problem.deadline_s / self.rounds
        fresh = situation.cheapest(self.steps, self.rounds - len(situation.history.gap), self.round_s)
        new = ~self.planned[devices]
        self.planned[devices] = True
        for name, values in self.orders.items():
            values[devices[new]] = getattr(fresh.vehicles, name)[new]

        route_open = taken(problem.gains, self.orders["station"][devices].astype(np.int64)) > 0
        kept = {
            name: np.where(route_open, values[devices], getattr(fresh.vehicles, name))
            for name, values in self.orders.items()
        }
        if problem.total_bandwidth_hz is None:
            kept["bandwidth_hz"] = fresh.vehicles.bandwidth_hz
        first = replace(fresh, vehicles=replace(fresh.vehicles, **kept, via_uav=kept["station"] > 0))
        return fresh if broken_rule(first, problem) else first
