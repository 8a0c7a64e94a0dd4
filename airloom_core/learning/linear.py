"""Linear and multinomial logistic regression. Weights are a features × outputs matrix, then the biases."""

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.learning.losses import CrossEntropy, SquaredError
from airloom_core.learning.model import Model


class Linear(Model):
    """Linear regression, under half the squared error."""

    objective: CrossEntropy | SquaredError = SquaredError()

    def __init__(self, features: int, outputs: int) -> None:
        self.shape = (features + 1, outputs)

    def initial(self, rng: np.random.Generator) -> Float32Array:
        return np.zeros(self.shape, np.float32).ravel()

    def scores(self, weights: Float32Array, features: Float32Array) -> Float32Array:
        matrix = weights.reshape(self.shape)
        scores = features @ matrix[:-1]
        scores += matrix[-1]
        return scores

    def predict(self, weights: Float32Array, features: Float32Array) -> Array:
        return self.objective.predict(self.scores(weights, features))

    def loss(self, weights: Float32Array, features: Float32Array, labels: Array) -> float:
        return self.objective.loss(self.scores(weights, features), labels)

    def gradient(self, weights: Float32Array, features: Float32Array, labels: Array) -> Float32Array:
        slope = self.objective.slope(self.scores(weights, features), labels)
        gradient = np.empty(self.shape, np.float32)
        np.matmul(features.T, slope, out=gradient[:-1])
        slope.sum(axis=0, out=gradient[-1])
        return gradient.ravel()


class Logistic(Linear):
    """Multinomial logistic regression."""

    objective = CrossEntropy()
