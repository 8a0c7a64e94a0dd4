"""FedAvgM: momentum at the AP.

Hsu, Qi and Brown, "Measuring the Effects of Non-Identical Data Distribution for Federated Visual
Classification", 2019.
"""

import numpy as np

from airloom_core.arrays import Float32Array
from airloom_core.learning.algorithms.fedavg import FedAvg, GlobalRound


class FedAvgM(FedAvg):
    """v ← βv + Δ, then w ← w + ηv."""

    remembers = ("velocity",)

    def __init__(self, momentum: float, server_learning_rate: float | None) -> None:
        self.momentum = momentum
        self.rate = server_learning_rate or 1.0
        self.velocity: Float32Array = np.zeros(1, np.float32)

    def step(self, round: GlobalRound) -> Float32Array:
        self.velocity = self.momentum * self.velocity + round.update
        return round.weights + self.rate * self.velocity

    def restart(self) -> None:
        self.velocity = np.zeros_like(self.velocity)
