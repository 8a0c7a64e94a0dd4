"""What a model is: a few functions of one flat float32 vector of weights."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray, IntArray
from airloom_core.datasets.samples import Samples
from airloom_core.learning import optimizers
from airloom_core.learning.metering import count_batch

MAX_PARAMETERS = 128_000_000
_SLAB_ROWS = 256


def slabs(samples: Samples) -> Iterator[tuple[Float32Array, Array, float]]:
    """Features and labels, few enough at a time to stay in cache, and their share of all the rows."""
    for start in range(0, len(samples), _SLAB_ROWS):
        rows = slice(start, start + _SLAB_ROWS)
        labels = samples.labels[rows].copy()
        yield samples.features(rows), labels, len(labels) / len(samples)


def steps_per_epoch(held: IntArray | int, batch_size: int) -> IntArray:
    """The last batch of an epoch may be short."""
    return np.asarray(-(-held // batch_size) if batch_size else np.ones_like(held))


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
    optimizer: Mapping[str, Any] = field(default_factory=dict)
    """As `training.optimizer`: it is given the sum in brackets as the gradient. Empty for the plain steps above."""
    by_epochs: bool = False
    """Whether the steps go through one shuffle of the shard after another."""
    round: int = 1

    def batch_rows(self, shard: Samples) -> int:
        return min(self.batch_size or len(shard), len(shard))

    def draws(self, shard: Samples) -> Iterator[IntArray]:
        """The rows of each step. Unless steps go by epochs, a batch is drawn anew, without repeats in it."""
        size = len(shard)
        rows = self.batch_rows(shard)
        left = np.zeros(0, np.int64)
        for _ in range(self.steps):
            if self.by_epochs:
                left = left if len(left) else self.rng.permutation(size)
                batch, left = left[:rows], left[rows:]
            else:
                batch = self.rng.choice(size, rows, replace=False, shuffle=False)
            count_batch(len(batch))
            yield batch

    def batches(self, shard: Samples) -> Iterator[tuple[Float32Array, Array]]:
        """Features and labels for each step."""
        if self.batch_rows(shard) < len(shard) or not shard.is_stored:
            for rows in self.draws(shard):
                yield shard.draw(rows, self.rng), shard.labels[rows]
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
        loss = 0.0
        gradient = np.zeros_like(weights)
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
        return take_steps(self, weights, work.batches(shard), work)

    def takes_stacks(self, steps: int, rows: int) -> bool:
        """For built-in models: whether `gradient` gives a stack of devices the bits that `train` gives each alone."""
        return False


def take_steps(
    model: Model, weights: Float32Array, batches: Iterable[tuple[Float32Array, Array]], work: LocalWork
) -> Float32Array:
    """One step of `work` for each batch, on `weights` in place."""
    start = weights.copy() if work.proximal else weights
    optimizer = optimizers.build(work.optimizer) if work.optimizer else None
    for features, labels in batches:
        step = model.gradient(weights, features, labels)
        if work.l2:
            step += work.l2 * weights
        if work.proximal:
            step += work.proximal * (weights - start)
        if work.correction is not None:
            step += work.correction
        if optimizer:
            step = optimizer(weights, step)
        step *= work.learning_rate
        weights -= step
    return weights


def ordered_samples(
    model: Model, held: IntArray | int, steps: int, batch_size: int, by_epochs: bool
) -> IntArray:
    """The samples in so many steps. An epoch's last batch counts for the rows that it has."""
    if not by_epochs or type(model).samples_processed is not Model.samples_processed:
        return model.samples_processed(held, steps, batch_size)
    epochs, further = np.divmod(steps, np.maximum(steps_per_epoch(held, batch_size), 1))
    return np.asarray(epochs * held + further * batch_size)
