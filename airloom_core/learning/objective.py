"""A model's loss, gradient and accuracy over many samples, a slab of rows at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.datasets.samples import Samples
from airloom_core.learning.model import Model

_SLAB_ROWS = 256


class Score(NamedTuple):
    accuracy: float | None
    """The share of right answers; None for regression."""
    loss: float


def _slabs(samples: Samples) -> Iterator[tuple[Float32Array, Array, float]]:
    """Features, labels, and their share of all the rows."""
    for start in range(0, len(samples), _SLAB_ROWS):
        rows = slice(start, start + _SLAB_ROWS)
        labels = samples.labels[rows].copy()
        yield samples.features(rows), labels, len(labels) / len(samples)


def evaluate(model: Model, weights: Float32Array, samples: Samples) -> Score:
    classification = samples.labels.ndim == 1
    weights, right, loss = weights.copy(), 0, 0.0
    for features, labels, share in _slabs(samples):
        loss += share * float(model.loss(weights, features, labels))
        if classification:
            right += int(np.count_nonzero(model.predict(weights, features) == labels))
    return Score(right / len(samples) if classification else None, loss)


def loss_and_gradient(
    model: Model, weights: Float32Array, samples: Samples, l2: float
) -> tuple[float, Float32Array]:
    """F(w) and ∇F(w) over all the samples, with the penalty l2·‖w‖²/2."""
    loss, gradient = l2 / 2 * float(np.square(weights, dtype=float).sum()), l2 * weights
    weights = weights.copy()
    for features, labels, share in _slabs(samples):
        loss += share * float(model.loss(weights, features, labels))
        gradient += share * model.gradient(weights, features, labels)
    return loss, gradient
