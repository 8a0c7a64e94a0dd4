"""The devices of one host, where they are users' Flower clients."""

import math

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.learning.flower import KEY, FlowerModel
from airloom_core.learning.model import LocalWork
from airloom_core.rows import WAVE_KEYS
from airloom_core.user_calls import calling
from device_node.trainer import Trainer


class FlowerTrainer(Trainer):
    _model: FlowerModel

    def _train(self, device: int, work: LocalWork) -> tuple[Float32Array, int]:
        with self._calling(KEY, self._model, device):
            return self._model.fit(self._weights.copy(), device, self._key % WAVE_KEYS, self.states[device])

    def evaluate(self, weights: Float32Array, round: int) -> dict[str, Array]:
        """What each client's `evaluate` gives, as columns. A figure that a client lacks is NaN."""
        rows = []
        for device in self._shards:
            with calling(KEY, self._model, self._scenario.seed, round=round, device=device, block=1):
                figures = self._model.evaluate(weights, device, round, self.states.setdefault(device, {}))
            rows.append(figures | {"device": device})
        names = {name for row in rows for name in row}
        return {name: np.array([row.get(name, math.nan) for row in rows], float) for name in names}
