"""The AP's learner in the centralized loop, for a model that is trained by gradient steps."""

from typing import Any

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.datasets.samples import Samples
from airloom_core.errors import BadInput
from airloom_core.learning.catalogue import initial_weights
from airloom_core.learning.linear import Linear
from airloom_core.learning.model import LocalWork
from airloom_core.randomness import Purpose, generator
from airloom_core.user_calls import calling
from ap_server.engine.context import Context
from ap_server.loops.loop import diverged

NO_DISTANCE = 'the distance to a boundary, which only model.kind = "svm" or "logistic" has'


class DescentLearner:
    """After each sample it takes `training.local_steps` steps, on batches of all the samples so far."""

    def __init__(self, context: Context) -> None:
        self._model, self._scenario = context.model, context.scenario
        self.weights = initial_weights(context.model, context.scenario.seed)
        self._data, self._labels = np.zeros((0, context.dataset.features), np.float32), np.zeros(0, np.int64)
        self._count = 0

    def add(self, values: Float32Array, label: int, snr: float) -> bool:
        """Learn from a sample, and say whether the model changed."""
        seed, training, row = self._scenario.seed, self._scenario.training, self._count
        if row == len(self._data):
            more = (0, row + 1024)
            self._data, self._labels = np.pad(self._data, (more, (0, 0))), np.pad(self._labels, more)
        self._data[row], self._labels[row] = values, label
        self._count = count = row + 1
        rng = generator(seed, Purpose.SAMPLE_STEPS, 0, count)
        work = LocalWork(training.local_steps, training.batch_size, training.learning_rate, rng, training.l2)
        samples = Samples(self._data[:count], self._labels[:count])
        samples.stored.flags.writeable = samples.labels.flags.writeable = False
        with calling("model.kind", self._model, seed, round=count), np.errstate(all="ignore"):
            self.weights = np.asarray(self._model.train(self.weights.copy(), samples, work), np.float32)
        if not np.isfinite(self.weights).all():
            raise diverged(count, "its weights are not finite")
        return True

    def predict(self, values: Float32Array) -> int:
        with calling("model.kind", self._model, self._scenario.seed, round=self._count):
            return int(self._model.predict(self.weights.copy(), values[None].copy())[0])

    def distance(self, values: Float32Array, label: int) -> float:
        if not isinstance(model := self._model, Linear):
            raise BadInput(f"allocation.policy: it asks for {NO_DISTANCE}")
        matrix = self.weights.reshape(model.shape)
        planes = np.delete(matrix - matrix[:, [label]], label, axis=1)
        lengths = np.linalg.norm(planes[:-1], axis=0)
        if not lengths.all():
            return 0.0
        return float((np.abs(values @ planes[:-1] + planes[-1]) / lengths).min(initial=np.inf))

    def state(self) -> dict[str, Array]:
        count = self._count
        return {
            "weights": self.weights,
            "samples": self._data[:count].copy(),
            "labels": self._labels[:count].copy(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.weights, self._data, self._labels = (
            np.array(state[name]) for name in ("weights", "samples", "labels")
        )
        self._count = len(self._labels)
