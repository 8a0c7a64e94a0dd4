"""The AP's SVM in the centralized loop, with the optional processing of what it receives."""

from typing import Any

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.learning.catalogue import Shape
from airloom_core.learning.svm.voting import OneVsOne

_TRUST = 0.1
_BLUR_PIXELS = 1.0


def blur_matrix(size: int) -> Float32Array:
    """A Gaussian blur along one axis, with darkness beyond the edges. It is symmetric."""
    offsets = np.subtract.outer(np.arange(size), np.arange(size))
    density = np.exp(-0.5 * (offsets / _BLUR_PIXELS) ** 2) / (_BLUR_PIXELS * np.sqrt(2 * np.pi))
    return np.asarray(density, np.float32)


class SvmLearner:
    """`weights` always apply to features as they are: any blur is folded into them."""

    def __init__(self, shape: Shape, c: float, receiver_processing: bool) -> None:
        from airloom_core.learning.svm.incremental import IncrementalSvm

        self._svm = IncrementalSvm(shape.features, shape.outputs)
        self._voting = OneVsOne(shape.outputs)
        self._c, self._processing = c, receiver_processing
        image = shape.image_shape if receiver_processing and shape.image_shape else ()
        self._blurs = [blur_matrix(size) for size in image] if len(image) == 2 else None
        self._fold()

    def add(self, values: Float32Array, label: int, snr: float) -> bool:
        """Learn from a sample, and say whether the model changed."""
        c = self._c * _TRUST / (1 + 2 / snr) if self._processing else self._c
        changed = self._svm.add(self._blur(values), label, c)
        self._fold()
        return changed

    def predict(self, values: Float32Array) -> int:
        return int(self._voting.predict(self.weights, values[None])[0])

    def distance(self, values: Float32Array, label: int) -> float:
        return self._voting.distance(self.weights, values, label)

    def state(self) -> dict[str, Array]:
        return self._svm.state()

    def restore(self, state: dict[str, Any]) -> None:
        self._svm.restore(state)
        self._fold()

    def _blur(self, rows: Float32Array) -> Float32Array:
        if not self._blurs:
            return rows
        down, across = self._blurs
        return np.reshape(down @ rows.reshape(-1, len(down), len(across)) @ across, rows.shape)

    def _fold(self) -> None:
        self.weights = self._svm.weights
        if self._blurs:
            self.weights = np.column_stack([self._blur(self.weights[:, :-1]), self.weights[:, -1]])
