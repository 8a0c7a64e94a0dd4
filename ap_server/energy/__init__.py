"""Least energy within a deadline, after Pham's slides on UAV-aided digital twin edge networks (2023)."""

from ap_server.energy.deadline import DeadlineTooShort, Shortest, shortest_deadline
from ap_server.energy.methods import METHODS, SHARED_BAND_METHODS, solve
from ap_server.energy.problem import Problem
from ap_server.energy.results import Plan, Round, priced_round
from ap_server.energy.round import cheapest_round, fastest_round

__all__ = [
    "METHODS",
    "SHARED_BAND_METHODS",
    "DeadlineTooShort",
    "Plan",
    "Problem",
    "Round",
    "Shortest",
    "cheapest_round",
    "fastest_round",
    "priced_round",
    "shortest_deadline",
    "solve",
]
