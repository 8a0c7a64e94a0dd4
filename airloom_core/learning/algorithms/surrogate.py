"""Local steps on a surrogate of the global loss.

Yang et al., "Energy Efficient Federated Learning Over Wireless Communication Networks", 2021.
"""

from dataclasses import replace

from airloom_core.arrays import Float32Array
from airloom_core.learning.algorithms.fedavg import FedAvg, LocalRound


class Surrogate(FedAvg):
    """Device k descends F_k(w + h) − (∇F_k(w) − ξ∇F(w))ᵀh in h."""

    exchanges_gradients = True
    remembers = ()

    def __init__(self, xi: float) -> None:
        self.xi = xi

    def train(self, local: LocalRound) -> Float32Array:
        assert local.gradient is not None
        pull = self.xi * local.extras["gradient"]
        # At h = 0 the surrogate's gradient is ξ∇F(w), so the first step needs no further pass over the data.
        weights = local.weights - local.work.learning_rate * pull
        rest = replace(local.work, steps=local.work.steps - 1, correction=pull - local.gradient)
        return local.model.train(weights, local.shard, rest)
