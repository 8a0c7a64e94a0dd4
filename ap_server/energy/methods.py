"""The methods by name. Each baseline gives up one freedom and is optimal in the others."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from airloom_core.errors import BadInput, suggest
from ap_server.energy.alternating import alternating
from ap_server.energy.optimal import optimal
from ap_server.energy.plan import Plan, plan_with
from ap_server.energy.problem import Problem
from ap_server.energy.split import flat_out_split


def bs_only(problem: Problem, continuous: bool) -> Plan:
    """Every vehicle sends straight to the base station."""
    return optimal(replace(problem, gain_uav=np.zeros(problem.vehicles)), continuous)


def uav_only(problem: Problem, continuous: bool) -> Plan:
    """Every vehicle sends through the UAV, which a cap below K rules out."""
    return optimal(replace(problem, gain_bs=np.zeros(problem.vehicles)), continuous)


def fixed_eta(problem: Problem, continuous: bool) -> Plan:
    """η = 0.5, that is i = v, rounded up for the integer problem."""
    return plan_with(problem, problem.v if continuous else math.ceil(problem.v), continuous)


def max_power(problem: Problem, continuous: bool) -> Plan:
    """Every vehicle runs at f_max and p_max."""
    return optimal(problem, continuous, flat_out_split)


METHODS: dict[str, Callable[[Problem, bool], Plan]] = {
    "optimal": optimal,
    "alternating": alternating,
    "bs_only": bs_only,
    "uav_only": uav_only,
    "fixed_eta": fixed_eta,
    "max_power": max_power,
}


def solve(problem: Problem, method: str = "optimal", continuous: bool = False) -> Plan:
    """The method's plan. Raises `DeadlineTooShort`, with the shortest deadline that this method can meet."""
    if method not in METHODS:
        raise BadInput(f"method: no such choice as {method!r}; {suggest(method, METHODS)}")
    return METHODS[method](problem, continuous)
