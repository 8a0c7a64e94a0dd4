"""FedAdam: Adam at the AP, without bias correction.

Reddi et al., "Adaptive Federated Optimization", 2021.
"""

import numpy as np

from airloom_core.arrays import Float32Array
from airloom_core.learning.algorithms.fedavg import FedAvg, GlobalRound


class FedAdam(FedAvg):
    """m ← β₁m + (1−β₁)Δ and v ← β₂v + (1−β₂)Δ², from 0 and τ²; then w ← w + ηm/(√v + τ)."""

    normalises_updates = True
    remembers = ("first", "second")

    def __init__(
        self, momentum: float, beta2: float, adaptivity: float, server_learning_rate: float | None
    ) -> None:
        self.beta1, self.beta2, self.tau = momentum, beta2, adaptivity
        self.rate = server_learning_rate or 0.01
        self.first: Float32Array = np.zeros(1, np.float32)
        self.second: Float32Array = np.full(1, adaptivity**2, np.float32)

    def step(self, round: GlobalRound) -> Float32Array:
        self.first = self.beta1 * self.first + (1 - self.beta1) * round.update
        self.second = self.beta2 * self.second + (1 - self.beta2) * np.square(round.update)
        root: Float32Array = np.sqrt(self.second)
        return round.weights + self.rate * self.first / (root + self.tau)

    def restart(self) -> None:
        self.first = np.zeros_like(self.first)
