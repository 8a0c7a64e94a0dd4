"""What a model is: a few functions of one flat float32 vector of weights."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.datasets.samples import Samples


@dataclass(frozen=True)
class LocalWork:
    """A device's steps in one round: w ← w − rate·(∇f(w) + l2·w + proximal·(w − w₀) + correction)."""

    steps: int
    batch_size: int
    learning_rate: float
    rng: np.random.Generator
    l2: float = 0.0
    proximal: float = 0.0
    correction: Float32Array | None = None

    def batch_rows(self, shard: Samples) -> int:
        return min(self.batch_size or len(shard), len(shard))

    def batches(self, shard: Samples) -> Iterator[tuple[Float32Array, Array]]:
        """Features and labels for each step; a batch is drawn anew, without repeats in it."""
        rows = self.batch_rows(shard)
        whole = (shard.features(), shard.labels.copy()) if rows == len(shard) else None
        for _ in range(self.steps):
            if whole:
                yield whole
            else:
                chosen = self.rng.choice(len(shard), rows, replace=False, shuffle=False)
                yield shard.features(chosen), shard.labels[chosen]


class Model(ABC):
    """Subclass this for a model of your own. It holds no weights: one instance serves many devices.

    The constructor gets whichever it names of `features`, `outputs` (classes, or regression targets),
    `classification`, `image_shape`, and the keys of `[model]` and `[model.settings]`.
    """

    @abstractmethod
    def initial(self, rng: np.random.Generator) -> Float32Array:
        """The weights before training."""

    @abstractmethod
    def predict(self, weights: Float32Array, features: Float32Array) -> Array:
        """Class numbers (rows,), or regression targets (rows, outputs)."""

    @abstractmethod
    def loss(self, weights: Float32Array, features: Float32Array, labels: Array) -> float:
        """The mean loss over the rows, without the L2 penalty."""

    def gradient(self, weights: Float32Array, features: Float32Array, labels: Array) -> Float32Array:
        """The gradient of `loss`, as a fresh array. A model with its own `train` can do without."""
        raise NotImplementedError(f"{type(self).__name__} needs a gradient or a train method")

    def train(self, weights: Float32Array, shard: Samples, work: LocalWork) -> Float32Array:
        """The weights after local training. `weights` is the device's own copy, free to change in place."""
        start = weights.copy() if work.proximal else weights
        for features, labels in work.batches(shard):
            step = self.gradient(weights, features, labels)
            if work.l2:
                step += work.l2 * weights
            if work.proximal:
                step += work.proximal * (weights - start)
            if work.correction is not None:
                step += work.correction
            step *= work.learning_rate
            weights -= step
        return weights
