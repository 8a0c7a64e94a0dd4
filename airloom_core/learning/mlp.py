"""A multi-layer perceptron with ReLU units: the non-convex case."""

from itertools import pairwise, starmap

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray
from airloom_core.errors import BadInput
from airloom_core.learning.losses import CrossEntropy, SquaredError
from airloom_core.learning.model import MAX_PARAMETERS, Model


class Mlp(Model):
    """Each layer's weights are an inputs × outputs matrix, then the biases."""

    def __init__(self, features: int, outputs: int, classification: bool, hidden: list[int]) -> None:
        self._shapes = [(inputs + 1, units) for inputs, units in pairwise([features, *hidden, outputs])]
        sizes = [rows * units for rows, units in self._shapes]
        if sum(sizes) > MAX_PARAMETERS:
            raise BadInput(
                f"model.hidden: {sum(sizes):,} parameters are past the limit of {MAX_PARAMETERS:,}; "
                "use narrower layers"
            )
        self.first_units = self._shapes[0][1]
        self._ends = np.cumsum(sizes)
        self._parts = list(
            zip(starmap(slice, pairwise([0, *self._ends.tolist()])), self._shapes, strict=True)
        )
        self._objective = CrossEntropy() if classification else SquaredError()

    def _layers(self, weights: Float32Array) -> list[Float32Array]:
        stack = weights.shape[:-1]
        return [weights[..., part].reshape(stack + shape) for part, shape in self._parts]

    def initial(self, rng: np.random.Generator) -> Float32Array:
        """He's initialisation, with zero biases."""
        weights = np.zeros(self._ends[-1], np.float32)
        for layer in self._layers(weights):
            rng.standard_normal(dtype=np.float32, out=layer[:-1])
            layer *= (2 / (len(layer) - 1)) ** 0.5
        return weights

    def multiply_adds(self) -> float:
        """Two for each weight, and one more past the first layer, to carry the gradient back."""
        return 2 * int(self._ends[-1]) + sum((rows - 1) * units for rows, units in self._shapes[1:])

    def _activations(self, layers: list[Float32Array], features: Float32Array) -> list[Float32Array]:
        activations = [features]
        for layer in layers:
            scores = activations[-1] @ layer[..., :-1, :]
            scores += layer[..., -1:, :]
            activations.append(scores if layer is layers[-1] else np.maximum(scores, 0, out=scores))
        return activations

    def predict(self, weights: Float32Array, features: Float32Array) -> Array:
        return self._objective.predict(self._activations(self._layers(weights), features)[-1])

    def class_scores(self, weights: Float32Array, features: Float32Array) -> Array:
        return self._activations(self._layers(weights), features)[-1]

    def loss(self, weights: Float32Array, features: Float32Array, labels: Array) -> float:
        return self._objective.loss(self._activations(self._layers(weights), features)[-1], labels)

    def loss_and_predictions(
        self, weights: Float32Array, features: Float32Array, labels: Array
    ) -> tuple[float, Array]:
        scores = self._activations(self._layers(weights), features)[-1]
        return self._objective.loss(scores, labels), self._objective.predict(scores)

    def row_losses(self, weights: Float32Array, features: Float32Array, labels: Array) -> FloatArray:
        return self._objective.row_losses(self._activations(self._layers(weights), features)[-1], labels)

    def gradient(self, weights: Float32Array, features: Float32Array, labels: Array) -> Float32Array:
        layers = self._layers(weights)
        gradient = np.empty_like(weights)
        *inputs, scores = self._activations(layers, features)
        slope = self._objective.slope(scores, labels)
        for layer, given, part in reversed(list(zip(layers, inputs, self._layers(gradient), strict=True))):
            np.matmul(given.mT, slope, out=part[..., :-1, :])
            slope.sum(axis=-2, out=part[..., -1, :])
            if given is not features:
                slope = (slope @ layer[..., :-1, :].mT) * (given > 0)
        return gradient

    def takes_stacks(self, steps: int, rows: int) -> bool:
        return all(units > 1 for _, units in self._shapes)
