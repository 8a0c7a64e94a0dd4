"""The best model so far, for a controller that takes back a round which did harm."""

import math
from dataclasses import dataclass

import numpy as np

from airloom_core.arrays import Float32Array

HARM = 0.1
"""A model is harmed if it has given up this share of all the fall in loss so far. Less may be noise."""


@dataclass
class BestModel:
    """Models are ranked by their gap to the target where that is measured directly, and then by their loss."""

    weights: Float32Array | None = None
    gap: float = math.inf
    loss: float = math.inf
    first_loss: float = math.nan

    def offer(self, weights: Float32Array, loss: float, gap: float = 0.0) -> None:
        if self.weights is None:
            self.first_loss = loss
        if self.weights is None or not self.beats(loss, gap) or np.array_equal(weights, self.weights):
            self.weights = weights.copy()
            self.gap = gap
            self.loss = loss

    def beats(self, loss: float, gap: float = 0.0) -> bool:
        return self.weights is not None and not (gap, loss) <= (self.gap, self.loss)

    def shows_harm(self, loss: float, gap: float = 0.0) -> bool:
        return self.beats(loss, gap) and not loss - self.loss <= HARM * abs(self.first_loss - self.loss)
