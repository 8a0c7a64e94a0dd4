"""Scheduling by the channel alone.

Amiri, Gündüz, Kulkarni and Poor, "Convergence of Update Aware Device Scheduling for Federated Learning at the
Wireless Edge", 2021: the policy BC.
"""

from airloom_core.arrays import IntArray
from airloom_core.needs import Feature, declares
from ap_server.control.scheduling.candidates import Candidates


@declares(needs=[Feature.OWN_FADES])
def best_channel(candidates: Candidates) -> IntArray:
    return candidates.best(candidates.snr)
