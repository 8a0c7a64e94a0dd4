"""The methods by name. Each baseline gives up one freedom and is optimal in the others."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from airloom_core.errors import BadInput, suggest
from ap_server.energy.alternating import alternating
from ap_server.energy.optimal import optimal
from ap_server.energy.plan import plan_with
from ap_server.energy.problem import SMALLEST, Problem
from ap_server.energy.results import Plan
from ap_server.energy.split import flat_out_split


def bs_only(problem: Problem, continuous: bool) -> Plan:
    """Every vehicle sends straight to the base station."""
    return optimal(replace(problem, gain_uav=np.zeros_like(problem.gain_uav)), continuous)


def uav_only(problem: Problem, continuous: bool) -> Plan:
    """Every vehicle sends through a UAV, which a cap below K rules out."""
    return optimal(replace(problem, gain_bs=np.zeros(problem.vehicles)), continuous)


def fixed_eta(problem: Problem, continuous: bool) -> Plan:
    """η = 0.5, that is i = v, rounded up for the integer problem."""
    return plan_with(problem, problem.v if continuous else math.ceil(problem.v), continuous)


def max_power(problem: Problem, continuous: bool) -> Plan:
    """Every vehicle runs at f_max and p_max."""
    return optimal(problem, continuous, flat_out_split)


def equal_bands(problem: Problem, continuous: bool) -> Plan:
    """Every vehicle has the same part of the shared band."""
    band_hz, noise_w = (
        np.maximum(x, SMALLEST) for x in (problem.own_band_hz, problem.noise_w / problem.vehicles)
    )
    private = replace(problem, total_bandwidth_hz=None, bandwidth_hz=band_hz, noise_w=noise_w)
    return optimal(private, continuous)


def in_turn(problem: Problem, continuous: bool) -> Plan:
    """All vehicles compute, and then upload one after another on the whole band."""
    from ap_server.energy.band.in_turn import InTurn
    from ap_server.energy.shared_plan import shared_plan

    return shared_plan(InTurn(problem), continuous)


METHODS: dict[str, Callable[[Problem, bool], Plan]] = {
    "optimal": optimal,
    "alternating": alternating,
    "bs_only": bs_only,
    "uav_only": uav_only,
    "fixed_eta": fixed_eta,
    "max_power": max_power,
}
"""The methods for any problem."""

SHARED_BAND_METHODS = METHODS | {"equal_bands": equal_bands, "in_turn": in_turn}
"""The methods for a problem with `total_bandwidth_hz`."""


def solve(problem: Problem, method: str = "optimal", continuous: bool = False) -> Plan:
    """The method's plan. Raises `DeadlineTooShort`, with the shortest deadline that this method can meet."""
    if method not in SHARED_BAND_METHODS:
        raise BadInput(f"method: no such choice as {method!r}; {suggest(method, SHARED_BAND_METHODS)}")
    if method not in METHODS and problem.total_bandwidth_hz is None:
        raise BadInput(
            f"method: {method} shares out one band; give total_bandwidth_hz in place of bandwidth_hz"
        )
    return SHARED_BAND_METHODS[method](problem, continuous)
