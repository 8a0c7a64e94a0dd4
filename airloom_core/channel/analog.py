"""The analog uplink: y = √P·h·x + z, equalised, of which the receiver keeps the real part."""

import math
from typing import TypeVar

import numpy as np

from airloom_core.arrays import Float32Array, FloatArray
from airloom_core.randomness import normals

Snr = TypeVar("Snr", float, FloatArray)


def copy_snr(mean_snr: FloatArray, fade_power: FloatArray) -> FloatArray:
    """G = 2ρ|h|². The real part holds half of the noise, hence the 2."""
    return 2 * mean_snr * fade_power


def add_noise(values: Float32Array, snr: float, rng: np.random.Generator) -> Float32Array:
    """`values` with noise of variance 1/snr on each."""
    noisy = normals(rng, len(values), 1 / math.sqrt(snr))
    noisy += values
    return noisy


def two_hop_snr(first: Snr, second: float) -> Snr:
    """Amplify and forward: the variances of the two hops add."""
    return first / (1 + first / second)


class Combiner:
    """Copies of one payload, averaged: by their SNR (maximal-ratio combining), or alike (zero forcing)."""

    def __init__(self, maximal_ratio: bool, values: Float32Array, snr: float) -> None:
        self._maximal_ratio = maximal_ratio
        self.values = values
        self.snr = snr
        self.copies = 1

    def add(self, values: Float32Array, snr: float) -> None:
        self.copies += 1
        share = snr / (self.snr + snr) if self._maximal_ratio else 1 / self.copies
        self.values = self.values + share * (values - self.values)
        self.snr = 1 / ((1 - share) ** 2 / self.snr + share**2 / snr)
