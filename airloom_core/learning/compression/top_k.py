"""Top-k sparsification, with error feedback.

Stich, Cordonnier and Jaggi, "Sparsified SGD with Memory", 2018.
"""

import math

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.learning.compression.bits import pack, unpack
from airloom_core.learning.compression.compressor import Compressor
from airloom_core.needs import Feature, declares


@declares(needs=[Feature.BITS], removes=[Feature.DENSE_UPDATES])
class TopK(Compressor):
    """Sends the k largest of n values, and their places: ⌈log₂ n⌉ bits each, or a mask if that is shorter."""

    error_feedback = True

    def __init__(self, keep: float) -> None:
        self.keep = keep

    def _layout(self, size: int) -> tuple[int, int, bool]:
        """k, the bits of a place, and whether a mask is sent."""
        count = max(1, math.ceil(round(self.keep * size, 6)))
        width = (size - 1).bit_length()
        return count, width, size < count * width

    def compress(self, update: Float32Array, rng: np.random.Generator) -> list[Array]:
        count, width, masked = self._layout(len(update))
        sizes = np.abs(update)
        least = np.partition(sizes, -count)[-count]
        mask = sizes > least
        mask[np.flatnonzero(sizes == least)[: count - np.count_nonzero(mask)]] = True  # the first of a tie
        return [update[mask], np.packbits(mask) if masked else pack(np.flatnonzero(mask), width)]

    def expand(self, arrays: list[Array], size: int) -> Float32Array:
        (values, packed), (count, width, masked) = arrays, self._layout(size)
        places = np.flatnonzero(unpack(packed, size, 1)) if masked else unpack(packed, count, width)
        update = np.zeros(size, np.float32)
        update[places] = values.reshape(len(places))
        return update
