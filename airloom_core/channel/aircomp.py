"""Power control for a sum over the air, where each sender has one scalar channel.

Senders have signals of unit power, and the receiver wants Σ amplitude·signal. `snr` is each sender's G = 2ρ|h|² at
full power. Each rule returns the inverse of the sum's noise variance per value, and each sender's share of full power.
"""

import numpy as np

from airloom_core.arrays import FloatArray

_TINY = np.finfo(float).tiny


def invert_channels(amplitudes: FloatArray, snr: FloatArray) -> tuple[float, FloatArray]:
    """Align all senders exactly. The one with the least G/amplitude² sends at full power, and sets the noise."""
    need = amplitudes**2 / snr
    most = max(float(need.max()), _TINY)
    return 1 / most, need / most


def least_error_powers(amplitudes: FloatArray, snr: FloatArray) -> tuple[float, FloatArray]:
    """Minimise Σ(√(share·G/η) − amplitude)² + 1/η. The weakest senders use full power, and the others invert.

    Cao, Zhu, Xu and Huang, "Optimized Power Control for Over-the-Air Computation in Fading Channels", 2020, which
    has equal amplitudes. The first result is its η.
    """
    need = amplitudes**2 / snr
    weakest_first = np.argsort(-need)
    deviations = (amplitudes * np.sqrt(snr))[weakest_first].cumsum() / (1 + snr[weakest_first].cumsum())
    variance = max(float(deviations.max()) ** 2, _TINY)
    return 1 / variance, np.minimum(need / variance, 1.0)
