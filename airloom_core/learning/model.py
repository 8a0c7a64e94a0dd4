"""What a model is: a few functions of one flat float32 vector of weights."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray, IntArray
from airloom_core.datasets.samples import Samples
from airloom_core.learning.metering import count_batch

MAX_PARAMETERS = 128_000_000
_SLAB_ROWS = 256


def slabs(samples: Samples) -> Iterator[tuple[Float32Array, Array, float]]:
    """Features and labels, few enough at a time to stay in cache, and their share of all the rows."""
    for start in range(0, len(samples), _SLAB_ROWS):
        rows = slice(start, start + _SLAB_ROWS)
        labels = samples.labels[rows].copy()
        yield samples.features(rows), labels, len(labels) / len(samples)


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

    def draws(self, shard: Samples) -> Iterator[IntArray]:
        """The rows of each step; a batch is drawn anew, without repeats in it."""
        size, rows = len(shard), self.batch_rows(shard)
        for _ in range(self.steps):
            count_batch(rows)
            yield self.rng.choice(size, rows, replace=False, shuffle=False)

    def batches(self, shard: Samples) -> Iterator[tuple[Float32Array, Array]]:
        """Features and labels for each step."""
        if self.batch_rows(shard) < len(shard):
            for rows in self.draws(shard):
                yield shard.features(rows), shard.labels[rows]
            return
        whole = shard.features(), shard.labels.copy()
        for _ in range(self.steps):
            count_batch(len(shard))
            yield whole


class Model(ABC):
    """Subclass this for a model of your own. It holds no weights: one instance serves many devices.

    The constructor gets whichever it names of `features`, `outputs` (classes, or regression targets),
    `classification`, `image_shape`, and the keys of `[model]` and `[model.settings]`.
    """

    buffers = 0
    """How many values at the end of the weights are statistics, which are averaged but take no gradient steps."""
    scores_are_logits = True
    """Whether the softmax of `class_scores` is the probabilities of the classes."""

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

    def loss_and_predictions(
        self, weights: Float32Array, features: Float32Array, labels: Array
    ) -> tuple[float, Array]:
        """Override this only for speed, where `loss` and `predict` can share their work."""
        return self.loss(weights, features, labels), self.predict(weights, features)

    def class_scores(self, weights: Float32Array, features: Float32Array) -> Array:
        """(rows, classes); the higher, the likelier. Only metrics such as `roc_auc` need it."""
        raise NotImplementedError(f"{type(self).__name__} has no class_scores method")

    def row_losses(self, weights: Float32Array, features: Float32Array, labels: Array) -> FloatArray:
        """`loss` of each row by itself. Override this only for speed."""
        return np.array(
            [self.loss(weights, features[n : n + 1], labels[n : n + 1]) for n in range(len(labels))], float
        )

    def shard_loss_and_gradient(self, weights: Float32Array, shard: Samples) -> tuple[float, Float32Array]:
        """`loss` and `gradient` over a whole shard. Override this only for speed."""
        loss, gradient = 0.0, np.zeros_like(weights)
        for features, labels, share in slabs(shard):
            loss += share * float(self.loss(weights, features, labels))
            gradient += share * self.gradient(weights, features, labels)
        return loss, gradient

    def multiply_adds(self) -> float:
        """The cost of one sample in one step, forward and backward: by default, two for each weight."""
        return 2 * np.size(self.initial(np.random.default_rng(0)))

    def samples_processed(self, held: IntArray | int, steps: int, batch_size: int) -> IntArray:
        """What `train` is charged for on shards of `held` samples: it sets computing time and energy.

        Unless you override this, the batches that your own `train` draws and its calls of `gradient` are counted.
        """
        return np.asarray(steps * np.minimum(held, batch_size or held))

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
