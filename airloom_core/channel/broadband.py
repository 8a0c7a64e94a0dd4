"""Truncated inversion of subchannels, under a budget on average power.

Zhu, Wang and Huang, "Broadband Analog Aggregation for Low-Latency Federated Edge Learning", 2020.
"""

import math

import numpy as np

from airloom_core.arrays import Float32Array
from airloom_core.channel.fading import Fading
from airloom_core.randomness import normals


class Subchannels:
    """Each value meets a fade of its own. It is inverted where |ĥ|² ≥ `threshold`, and cut elsewhere."""

    def __init__(self, fading: Fading, threshold: float) -> None:
        self._threshold = threshold
        self._error_power = fading.error_power
        self._direct, self._scattered = (
            1 - fading.scattered_share,
            fading.scattered_share - fading.error_power,
        )
        """The powers of the two parts of ĥ."""

    def inversion_cost(self) -> float:
        """The mean of 1/|ĥ|², in which a cut value counts as 0. Under Rayleigh fading it is E₁(threshold)."""
        direct, scattered = self._direct, self._scattered
        if not scattered:
            return float(self._threshold <= 1)
        from scipy import integrate, special

        if not direct:
            return float(special.exp1(self._threshold / scattered) / scattered)

        def density(log_power: float) -> float:
            """Rice's density of |ĥ|². Integrating over the logarithm divides it by |ĥ|²."""
            amplitude = math.exp(log_power / 2)
            mean = math.sqrt(direct)
            bessel = special.i0e(2 * amplitude * mean / scattered)
            return float(math.exp(-((amplitude - mean) ** 2) / scattered) * bessel / scattered)

        reach = 8 * math.sqrt(scattered)
        low = max(self._threshold, max(math.sqrt(direct) - reach, 0) ** 2)
        high = max(low, (math.sqrt(direct) + reach) ** 2)
        return float(integrate.quad(density, math.log(low), math.log(high))[0])

    def gains(self, rng: np.random.Generator, count: int) -> Float32Array:
        """What each of `count` values is multiplied by: 0 if it is cut, and else Re(h/ĥ)."""
        if not (self._direct or self._error_power):
            return (rng.random(count, np.float32) < math.exp(-self._threshold)).astype(np.float32)
        real, imaginary = normals(rng, 2 * count, math.sqrt(self._scattered / 2)).reshape(2, count)
        power = (real + math.sqrt(self._direct)) ** 2 + imaginary**2
        kept = (power >= self._threshold).astype(np.float32)
        if self._error_power:  # h − ĥ is circular and independent of ĥ
            error = normals(rng, count, math.sqrt(self._error_power / 2))
            kept *= 1 + error / np.sqrt(np.maximum(power, self._threshold))
        return kept
