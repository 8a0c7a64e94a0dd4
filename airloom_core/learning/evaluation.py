"""A model's answers on held-out rows.

The rows are cut into slabs in one fixed way, and each slab is seeded by its number. So the answers have the same
bits however the slabs are shared among processes.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray
from airloom_core.datasets.samples import Samples
from airloom_core.learning.model import Model
from airloom_core.own_code import seed_in_use
from airloom_core.user_calls import calling

SLAB_ROWS = 256


class Answers(NamedTuple):
    losses: FloatArray
    """The mean loss of each slab."""
    predictions: Array
    """Class numbers (rows,), or regression targets (rows, outputs)."""
    scores: Array
    """`Model.class_scores` of each row; empty unless they were asked for."""

    @classmethod
    def joined(cls, parts: Sequence[Mapping[str, Array]]) -> Self:
        """Join the answers on consecutive runs of slabs. Each answer has the names of these fields as keys."""
        return cls(*(np.concatenate([part[name] for part in parts]) for name in cls._fields))

    def loss(self) -> float:
        rows = len(self.predictions)
        total = 0.0
        for slab, loss in enumerate(self.losses.tolist()):
            total += min(SLAB_ROWS, rows - slab * SLAB_ROWS) / rows * loss
        return total

    def accuracy(self, labels: Array) -> float | None:
        """The share of right answers; None for regression."""
        return int(np.count_nonzero(self.predictions == labels)) / len(labels) if labels.ndim == 1 else None


def slabs_of(samples: Samples) -> range:
    return range(-(-len(samples) // SLAB_ROWS))


def answer(
    model: Model, weights: Float32Array, samples: Samples, slabs: range, *, with_scores: bool = False
) -> Answers:
    weights = weights.copy()
    losses = []
    predictions = []
    scores = []
    for slab in slabs:
        rows = slice(slab * SLAB_ROWS, (slab + 1) * SLAB_ROWS)
        with calling("model.kind", model, seed_in_use(), block=slab):
            loss, predicted = model.loss_and_predictions(
                weights, samples.features(rows), samples.labels[rows].copy()
            )
            losses.append(float(loss))
            predictions.append(np.array(predicted))
            if with_scores:
                scores.append(np.array(model.class_scores(weights, samples.features(rows))))
    return Answers(np.array(losses), np.concatenate(predictions), np.concatenate(scores or [np.zeros(0)]))
