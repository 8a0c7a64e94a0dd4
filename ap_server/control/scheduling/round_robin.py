"""Round-robin scheduling.

Yang, Liu, Quek and Poor, "Scheduling Policies for Federated Learning in Wireless Networks", 2020.
"""

import numpy as np

from airloom_core.arrays import IntArray
from ap_server.control.scheduling.candidates import Candidates


class RoundRobin:
    """Goes on in device order from where the last round stopped. A device out of reach loses its turn."""

    remembers = ("next",)

    def __init__(self) -> None:
        self.next = 0

    def __call__(self, candidates: Candidates) -> IntArray:
        devices = candidates.devices
        chosen = np.roll(devices, -devices.searchsorted(self.next))[: candidates.count]
        self.next = int(chosen[-1]) + 1
        return chosen
