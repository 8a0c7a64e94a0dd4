"""SCAFFOLD: control variates that cancel each device's drift.

Karimireddy et al., "SCAFFOLD: Stochastic Controlled Averaging for Federated Learning", 2020, option II.

The paper's devices upload their update Δ_k and the change of their control variate. That change is
−c − Δ_k/(steps·rate), which the AP can work out, so here they upload Δ_k alone.
"""

from dataclasses import replace

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.learning.algorithms.fedavg import FedAvg, GlobalRound, LocalRound


class Scaffold(FedAvg):
    """Device k steps along ∇F_k − c_k + c, where c is the mean of all c_k, weighted by samples."""

    def __init__(self, learning_rate: float, server_learning_rate: float | None) -> None:
        self.local_rate, self.rate = learning_rate, server_learning_rate or 1.0
        self.control: Float32Array = np.zeros(1, np.float32)

    def broadcast(self) -> dict[str, Array]:
        return {"control": self.control}

    def train(self, local: LocalRound) -> Float32Array:
        start, work = local.weights, local.work
        correction = local.extras["control"] - local.state.get("control", np.zeros_like(start))
        weights = local.model.train(start.copy(), local.shard, replace(work, correction=correction))
        local.state["control"] = (start - weights) / (work.steps * self.local_rate) - correction
        return weights

    def step(self, round: GlobalRound) -> Float32Array:
        mean_change = -self.control - round.update / (round.local_steps * self.local_rate)
        self.control = self.control + round.share_heard * mean_change
        return round.weights + self.rate * round.update
