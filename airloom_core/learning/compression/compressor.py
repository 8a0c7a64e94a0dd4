"""What a compressor is."""

from abc import ABC, abstractmethod

import numpy as np

from airloom_core.arrays import Array, Float32Array


class Compressor(ABC):
    """Subclass this for a compressor of your own. It remembers nothing: one instance serves many devices."""

    error_feedback = False
    """Whether what was left out is added to the next update, unless the scenario says otherwise."""

    @abstractmethod
    def compress(self, update: Float32Array, rng: np.random.Generator) -> list[Array]:
        """The arrays to send. Every byte of them takes airtime."""

    @abstractmethod
    def expand(self, arrays: list[Array], size: int) -> Float32Array:
        """The `size` values that the arrays stand for. Raise ValueError or IndexError if they are garbage."""
