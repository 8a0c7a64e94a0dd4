"""A user's compressor, with the global generators seeded wherever it is called."""

import zlib

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.learning.compression.compressor import Compressor
from airloom_core.user_calls import calling

KEY = "compression.method"


class SeededCompressor(Compressor):
    runs_users_code = True

    def __init__(self, own: Compressor, seed: int) -> None:
        self._own, self._seed = own, seed
        self.error_feedback = own.error_feedback

    def compress(self, update: Float32Array, rng: np.random.Generator) -> list[Array]:
        """The state of `rng` stands for the device and the round."""
        with calling(KEY, self._own, self._seed, block=zlib.crc32(repr(rng.bit_generator.state).encode())):
            return self._own.compress(update, rng)

    def expand(self, arrays: list[Array], size: int) -> Float32Array:
        """The payload decides the draws, so that the device and the AP expand it to the same values."""
        checksum = zlib.crc32(b"".join(np.asarray(array).tobytes() for array in arrays))
        with calling(KEY, self._own, self._seed, block=checksum):
            return self._own.expand(arrays, size)
