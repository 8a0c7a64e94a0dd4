"""Over-the-air sums with truncated channel inversion.

Zhu, Wang and Huang, "Broadband Analog Aggregation for Low-Latency Federated Edge Learning", 2020.
"""

import numpy as np

from airloom_core.arrays import FloatArray


def invert_channels(amplitudes: FloatArray, snr: FloatArray) -> tuple[float, FloatArray]:
    """Align senders of unit-power signals, so that the receiver gets Σ amplitude·signal.

    `snr` is each sender's G = 2ρ|h|² at full power. Returns the inverse of the sum's noise variance per
    value, min G/amplitude², and each sender's share of full power. The one that sets the minimum uses it all.
    """
    need = amplitudes**2 / snr
    most = max(float(need.max()), np.finfo(float).tiny)
    return 1 / most, need / most
