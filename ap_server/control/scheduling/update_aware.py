"""Scheduling by the size of the update. Every device in reach trains, and pays for it.

Amiri, Gündüz, Kulkarni and Poor, "Convergence of Update Aware Device Scheduling for Federated Learning at the
Wireless Edge", 2021: the policy BN2.
"""

from airloom_core.arrays import IntArray
from airloom_core.needs import Feature, declares
from ap_server.control.scheduling.candidates import Candidates


@declares(needs=[Feature.EARLY_UPDATES])
def update_aware(candidates: Candidates) -> IntArray:
    return candidates.best(candidates.update_norms())
