"""Proportional-fair scheduling.

Viswanath, Tse and Laroia, "Opportunistic Beamforming Using Dumb Antennas", 2002.
"""

import numpy as np

from airloom_core.arrays import FloatArray, IntArray
from airloom_core.needs import Feature, declares
from ap_server.control.scheduling.candidates import Candidates


@declares(needs=[Feature.OWN_FADES])
class ProportionalFair:
    """Picks by the rate log₂(1 + SNR) over the moving average of the rate that the device was given."""

    remembers = ("served",)

    def __init__(self, window: float) -> None:
        self.window = window
        self.served: FloatArray = np.full(1, 1e-12)

    def __call__(self, candidates: Candidates) -> IntArray:
        rates = np.log1p(candidates.snr) / np.log(2)
        chosen = candidates.best(rates / self.served)
        given = np.zeros_like(rates)
        given[chosen] = rates[chosen]
        self.served = self.served + (given - self.served) / self.window
        return chosen
