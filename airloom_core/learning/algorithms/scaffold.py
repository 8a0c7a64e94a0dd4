"""SCAFFOLD: control variates that cancel each device's drift.

Karimireddy et al., "SCAFFOLD: Stochastic Controlled Averaging for Federated Learning", 2020, option II.

The paper's devices upload their update Δ_k and the change of their control variate. That change is
−c − Δ_k/(steps·rate), which the AP can work out, so here they upload Δ_k alone.

Whatever noise or compression adds to Δ_k stays in c for good, though no c_k has it. `forgetting`, which is not in
the paper and is off unless it is set, lets all control variates fade each round, and these errors with them.
"""

from dataclasses import replace

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.learning.algorithms.fedavg import FedAvg, GlobalRound, LocalRound
from airloom_core.learning.local_work import decayed
from airloom_core.needs import Feature, declares


@declares(needs=[Feature.MEAN_BY_SIZE, Feature.SAME_MODEL])
class Scaffold(FedAvg):
    """Device k steps along ∇F_k − c_k + c, where c is the mean of all c_k, weighted by samples."""

    remembers = ("control", "steps")

    def __init__(
        self,
        learning_rate: float,
        server_learning_rate: float | None,
        forgetting: float | None,
        learning_rate_decay: float = 1.0,
    ) -> None:
        self.local_rate = learning_rate
        self.rate = server_learning_rate or 1.0
        self.decay = learning_rate_decay
        self.kept = 1 - (forgetting or 0.0)
        self.control: Float32Array = np.zeros(1, np.float32)
        self.steps = 0

    def broadcast(self) -> dict[str, Array]:
        return {"control": self.control, "steps": np.array(self.steps)}

    def train(self, local: LocalRound) -> Float32Array:
        start = local.weights
        work = local.work
        state = local.state
        now = local.extras["steps"]
        own = state.get("control", np.zeros_like(start)) * self.kept ** int(now - state.get("steps", now))
        correction = local.extras["control"] - own
        weights = local.model.train(start.copy(), local.shard, replace(work, correction=correction))
        state["control"] = (start - weights) / (work.steps * work.learning_rate) - correction
        state["steps"] = now
        return weights

    def step(self, round: GlobalRound) -> Float32Array:
        local_rate = decayed(self.local_rate, self.decay, round.number)
        mean_change = -self.control - round.update / (round.local_steps * local_rate)
        self.control = self.kept * (self.control + round.share_heard * mean_change)
        self.steps += 1
        return round.weights + self.rate * round.update
