"""Linear and multinomial logistic regression. Weights are a features × outputs matrix, then the biases."""

from typing import TYPE_CHECKING

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray
from airloom_core.datasets.samples import Samples
from airloom_core.learning.losses import CrossEntropy, SquaredError
from airloom_core.learning.model import LocalWork, Model

if TYPE_CHECKING:
    from airloom_core.learning.compiled.descent import Descent

# Costs in numpy, counted in weights times rows.
_STEP_COST = 250_000
_ROW_COST = 1_000
_COMPILED_FROM = 20_000_000
"""About 1.5 ms. A run of smaller updates seldom wins back the half second that numba takes to load."""


class Linear(Model):
    """Linear regression, under half the squared error."""

    objective: CrossEntropy | SquaredError = SquaredError()

    def __init__(self, features: int, outputs: int) -> None:
        self.shape = (features + 1, outputs)

    def initial(self, rng: np.random.Generator) -> Float32Array:
        return np.zeros(self.shape, np.float32).ravel()

    def scores(self, weights: Float32Array, features: Float32Array) -> Float32Array:
        matrix = weights.reshape(weights.shape[:-1] + self.shape)
        scores = features @ matrix[..., :-1, :]
        scores += matrix[..., -1:, :]
        return scores

    def predict(self, weights: Float32Array, features: Float32Array) -> Array:
        return self.objective.predict(self.scores(weights, features))

    def loss(self, weights: Float32Array, features: Float32Array, labels: Array) -> float:
        return self.objective.loss(self.scores(weights, features), labels)

    def row_losses(self, weights: Float32Array, features: Float32Array, labels: Array) -> FloatArray:
        return self.objective.row_losses(self.scores(weights, features), labels)

    def gradient(self, weights: Float32Array, features: Float32Array, labels: Array) -> Float32Array:
        slope = self.objective.slope(self.scores(weights, features), labels)
        gradient = np.empty(weights.shape[:-1] + self.shape, np.float32)
        np.matmul(features.mT, slope, out=gradient[..., :-1, :])
        slope.sum(axis=-2, out=gradient[..., -1, :])
        return gradient.reshape(weights.shape)

    def takes_stacks(self, steps: int, rows: int) -> bool:
        return self.shape[1] > 1 and not self._compiles(steps, rows)

    def loss_and_predictions(
        self, weights: Float32Array, features: Float32Array, labels: Array
    ) -> tuple[float, Array]:
        scores = self.scores(weights, features)
        return self.objective.loss(scores, labels), self.objective.predict(scores)

    def shard_loss_and_gradient(self, weights: Float32Array, shard: Samples) -> tuple[float, Float32Array]:
        if not (shard.is_stored and self._compiles(1, len(shard))):
            return super().shard_loss_and_gradient(weights, shard)
        scores, gradient = self._descent(weights, shard).scores_and_gradient()
        return self.objective.loss(scores, shard.labels), gradient

    def train(self, weights: Float32Array, shard: Samples, work: LocalWork) -> Float32Array:
        if work.optimizer or not (shard.is_stored and self._compiles(work.steps, work.batch_rows(shard))):
            return super().train(weights, shard, work)
        return self._descent(weights, shard).train(work)

    def _compiles(self, steps: int, rows: int) -> bool:
        """The two paths round differently, so nothing but the work itself may choose between them.

        With one output BLAS is as fast, and the kernel would ignore what a subclass overrides.
        """
        inputs, outputs = self.shape
        cost = steps * (_STEP_COST + rows * (_ROW_COST + inputs * outputs))
        return cost >= _COMPILED_FROM and outputs > 1 and type(self) in (Linear, Logistic)

    def _descent(self, weights: Float32Array, shard: Samples) -> "Descent":
        from airloom_core.learning.compiled.descent import Descent

        return Descent(weights.reshape(self.shape), shard)


class Logistic(Linear):
    """Multinomial logistic regression."""

    objective = CrossEntropy()

    def class_scores(self, weights: Float32Array, features: Float32Array) -> Array:
        return self.scores(weights, features)
