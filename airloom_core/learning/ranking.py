"""The order in which a device sends its samples of a class, given a broadcast model."""

from functools import cached_property

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray, IntArray
from airloom_core.datasets.samples import Samples
from airloom_core.learning.model import Model, slabs
from airloom_core.learning.svm.model import Svm
from airloom_core.learning.svm.teaching import Teacher
from airloom_core.scenario.allocation import AllocationSettings

_PROBE = 0.01
"""The length of the trial step along the gradient."""


class Ranking:
    """One device's view of one broadcast model."""

    def __init__(
        self, model: Model, weights: Float32Array, shard: Samples, allocation: AllocationSettings
    ) -> None:
        self._model, self._weights, self._shard, self._allocation = model, weights, shard, allocation
        self._teacher: Teacher | None = None

    def best_first(self, items: IntArray, label: int) -> IntArray:
        """The nearest to the boundary, or under `gradient` the most useful, and the nearest among equals."""
        model = self._model
        rows = self._shard.take(items)
        keys = self._svm_keys(model, rows, label) if isinstance(model, Svm) else self._loss_keys(rows)
        return items[np.lexsort(keys)]

    def _svm_keys(self, model: Svm, rows: Samples, label: int) -> list[Array]:
        features = rows.features()
        weights = self._weights.reshape(model.shape)
        scores = model.voting.signed_scores(weights, features, label)
        keys = [np.abs(scores.min(axis=1, initial=np.inf))]
        if self._allocation.selection == "gradient":
            self._teacher = self._teacher or Teacher(model.voting, weights, self._shard)
            keys.append(-self._teacher.usefulness(features, scores, label, self._allocation.selection_margin))
        return keys

    def _loss_keys(self, rows: Samples) -> list[Array]:
        """Under cross-entropy, the boundary is where a sample's own class has the probability one half."""
        losses = self._losses(self._weights, rows)
        keys = [np.abs(np.exp(-losses) - 0.5)]
        if self._allocation.selection == "gradient":
            # The score is the part of a sample's gradient that points along that of all the device's data.
            along = losses - self._losses(self._weights_after_probe, rows)
            keys.append(-along * np.exp(-losses))
        return keys

    @cached_property
    def _weights_after_probe(self) -> Float32Array:
        _, gradient = self._model.shard_loss_and_gradient(self._weights.copy(), self._shard)
        return np.asarray(self._weights - gradient * (_PROBE / (np.linalg.norm(gradient) or 1)), np.float32)

    def _losses(self, weights: Float32Array, rows: Samples) -> FloatArray:
        weights = weights.copy()
        return np.concatenate([self._model.row_losses(weights, x, labels) for x, labels, _ in slabs(rows)])
