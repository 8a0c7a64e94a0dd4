"""Losses over scores (rows, outputs). `slope` is the mean loss's gradient, and may overwrite the scores.

`slope` also takes a stack of scores, one for each of several devices.
"""

from functools import lru_cache

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray


@lru_cache(64)
def _places(shape: tuple[int, ...]) -> tuple[Array, ...]:
    return np.indices(shape, sparse=True)


class CrossEntropy:
    def predict(self, scores: Float32Array) -> Array:
        return np.asarray(scores.argmax(axis=1))

    def loss(self, scores: Float32Array, labels: Array) -> float:
        return float(np.mean(self.row_losses(scores, labels)))

    def row_losses(self, scores: Float32Array, labels: Array) -> FloatArray:
        shifted = scores.astype(float, order="F")  # numpy reduces short rows slowly in C order
        shifted -= shifted.max(axis=1, keepdims=True)
        return np.asarray(np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(labels)), labels])

    def slope(self, scores: Float32Array, labels: Array) -> Float32Array:
        scores = np.ascontiguousarray(scores.mT).mT
        scores -= scores.max(axis=-1, keepdims=True)
        np.exp(scores, out=scores)
        scores /= scores.sum(axis=-1, keepdims=True)
        scores[*_places(labels.shape), labels] -= 1
        scores /= scores.shape[-2]
        return scores


class SquaredError:
    """Half the squared error, summed over the outputs."""

    def predict(self, scores: Float32Array) -> Array:
        return scores

    def loss(self, scores: Float32Array, labels: Array) -> float:
        return float(np.square(scores - labels, dtype=float).sum()) / (2 * len(labels))

    def row_losses(self, scores: Float32Array, labels: Array) -> FloatArray:
        return np.asarray(np.square(scores - labels, dtype=float).sum(axis=1) / 2)

    def slope(self, scores: Float32Array, labels: Array) -> Float32Array:
        scores -= labels
        scores /= scores.shape[-2]
        return scores
