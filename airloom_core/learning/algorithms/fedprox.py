"""FedProx: local steps that are pulled back towards the broadcast model.

Li et al., "Federated Optimization in Heterogeneous Networks", 2020.
"""

from dataclasses import replace

from airloom_core.arrays import Float32Array
from airloom_core.learning.algorithms.fedavg import FedAvg, LocalRound


class FedProx(FedAvg):
    """Device k descends F_k(w) + μ‖w − w₀‖²/2."""

    remembers = ()

    def __init__(self, mu: float) -> None:
        self.mu = mu

    def train(self, local: LocalRound) -> Float32Array:
        return local.model.train(local.weights, local.shard, replace(local.work, proximal=self.mu))
