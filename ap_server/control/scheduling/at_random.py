"""Random scheduling.

Yang, Liu, Quek and Poor, "Scheduling Policies for Federated Learning in Wireless Networks", 2020.
"""

from airloom_core.arrays import IntArray
from ap_server.control.scheduling.candidates import Candidates


def at_random(candidates: Candidates) -> IntArray:
    return candidates.rng.choice(candidates.devices, candidates.count, replace=False)
