"""FedAsync: the AP mixes each device's model into the global one as it arrives.

Xie, Koyejo and Gupta, "Asynchronous Federated Optimization", 2019.
"""

from airloom_core.arrays import Float32Array
from airloom_core.learning.algorithms.fedavg import FedAvg, GlobalRound


class FedAsync(FedAvg):
    """w ← (1 − αs)·w + αs·w_k, where s is the staleness factor."""

    remembers = ()
    mixes_models = True

    def __init__(self, mixing: float) -> None:
        self._mixing = mixing

    def step(self, round: GlobalRound) -> Float32Array:
        return round.weights + self._mixing * round.update
