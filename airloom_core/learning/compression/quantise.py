"""Stochastic quantisation, which is unbiased.

Suresh et al., "Distributed Mean Estimation with Limited Communication", 2017: k-level quantisation.
"""

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.learning.compression.bits import pack, unpack
from airloom_core.learning.compression.compressor import Compressor


class Quantise(Compressor):
    """Sends the least and the greatest value, and for each value one of 2^bits even levels between them."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        self.top = 2**bits - 1

    def compress(self, update: Float32Array, rng: np.random.Generator) -> list[Array]:
        low, high = float(update.min()), float(update.max())
        position = np.subtract(update, low, dtype=float) * (self.top / (high - low) if high > low else 0.0)
        position += rng.random(len(update))
        levels = np.minimum(position, self.top).astype(np.uint16)
        return [np.array([low, high], np.float32), pack(levels, self.bits)]

    def expand(self, arrays: list[Array], size: int) -> Float32Array:
        ends, packed = arrays
        low, high = ends.reshape(2).tolist()
        return np.asarray(
            (low + unpack(packed, size, self.bits) * ((high - low) / self.top)).astype(np.float32)
        )
