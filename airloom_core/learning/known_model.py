"""Broadcasting a model in very few bits, as its change from what the devices have already.

A message holds a step and, for each weight, a whole number of steps. The AP takes the finest step that fits the bits
it has, and what is left out goes into later messages. Where weights act on an image, they are sent as its cosine
transform, with finer steps at the low frequencies: images have their power there, and the rest is mostly noise.
"""

import bisect
import math

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray, IntArray
from airloom_core.learning.catalogue import Shape, initial_weights
from airloom_core.learning.compression import sparse_code
from airloom_core.learning.linear import Linear
from airloom_core.learning.mlp import Mlp
from airloom_core.learning.model import Model
from airloom_core.learning.svm.model import Svm

_STEP_BITS = 12
_STEPS_PER_DOUBLING = 16
_MOST_DOUBLINGS = 24
"""From the finest step to the largest change, as a weight has no more digits."""
_ROUNDS_UP_FROM = 0.65
"""More than a half, as a 0 costs far fewer bits than a 1."""
_CORNER = 0.32
"""The frequency, as a share of the highest, at which steps are twice as coarse as at 0."""


def _step(number: int) -> float:
    return float(2 ** ((number - 2 ** (_STEP_BITS - 1)) / _STEPS_PER_DOUBLING))


def _first_layer(model: Model, features: int) -> IntArray:
    """(units, features + 1): where the weights are that act on the features, bias last. Empty if that is unknown."""
    if isinstance(model, Svm):
        return np.arange(math.prod(model.shape)).reshape(model.shape)
    units = (
        model.shape[1] if isinstance(model, Linear) else model.first_units if isinstance(model, Mlp) else 0
    )
    return np.arange((features + 1) * units).reshape(features + 1, units).T


class KnownModel:
    """The model as the broadcasts so far give it. The AP and every host have one, which starts at the initial weights.

    Coefficients are the first layer's biases, then its other weights by rising frequency, then all later weights.
    """

    def __init__(self, model: Model, shape: Shape, seed: int) -> None:
        self._exact: FloatArray = initial_weights(model, seed).astype(float)
        self._layer = _first_layer(model, shape.features)
        self._image = shape.image_shape if shape.image_shape and len(self._layer) else None
        frequency = np.zeros(shape.features)
        if self._image:
            axes = np.meshgrid(*(np.arange(size) / size for size in self._image), indexing="ij")
            frequency = np.sqrt(sum(axis**2 for axis in axes)).ravel()
        self._order = np.argsort(frequency, kind="stable")
        self._coarseness = 1 + (frequency[self._order, None] / _CORNER) ** 2
        self.messages = 0
        """How many it has read."""

    @property
    def weights(self) -> Float32Array:
        return self._exact.astype(np.float32)

    def read(self, message: Array) -> None:
        self.messages += 1
        if len(message):
            code = (np.unpackbits(message) + ord("0")).tobytes().decode()
            steps = sparse_code.read(code[_STEP_BITS:], len(self._exact))
            self._exact += self._weights_of(steps * _step(int(code[:_STEP_BITS], 2)))

    def message(self, weights: Float32Array, most_bits: float, centres: FloatArray) -> Array:
        """The bytes that bring this nearest to `weights`; none, if so few bits can say nothing.

        Each bias makes up for its unit's other errors at `centres`: a typical sample, or one for each unit.
        """
        change = weights - self._exact
        coefficients = self._coefficients_of(change)
        units = len(self._layer)
        sizes = np.abs(coefficients)
        signs = np.sign(coefficients).astype(np.int64)
        if not 0 < (largest := float(sizes.max())) < math.inf:
            return np.zeros(0, np.uint8)

        def in_steps(number: int) -> IntArray:
            step = _step(number)
            steps = signs * (sizes / step + (1 - _ROUNDS_UP_FROM)).astype(np.int64)
            missed = (change - self._weights_of(steps * step))[self._layer[:, :-1]]
            steps[:units] = np.rint((coefficients[:units] + (missed * centres).sum(axis=1)) / step)
            return steps

        def fits(number: int) -> bool:
            return _STEP_BITS + sparse_code.length(in_steps(number)) <= most_bits // 8 * 8

        coarsest = 2 ** (_STEP_BITS - 1) + math.ceil(_STEPS_PER_DOUBLING * math.log2(largest))
        numbers = range(
            max(coarsest - _MOST_DOUBLINGS * _STEPS_PER_DOUBLING, 0), min(coarsest + 1, 2**_STEP_BITS)
        )
        if (found := bisect.bisect_left(numbers, True, key=fits)) == len(numbers):
            return np.zeros(0, np.uint8)
        code = f"{numbers[found]:0{_STEP_BITS}b}" + sparse_code.write(in_steps(numbers[found]))
        return np.packbits(np.frombuffer(code.encode(), np.uint8) - ord("0"))

    def _coefficients_of(self, weights: FloatArray) -> FloatArray:
        layer = weights[self._layer]
        spectrum = self._transform(layer[:, :-1], inverse=False).T[self._order] / self._coarseness
        return np.concatenate([layer[:, -1], spectrum.ravel(), weights[layer.size :]])

    def _weights_of(self, coefficients: Array) -> FloatArray:
        weights = coefficients.copy()
        units = len(self._layer)
        spectrum = np.empty((len(self._order), units))
        spectrum[self._order] = (
            coefficients[units : self._layer.size].reshape(spectrum.shape) * self._coarseness
        )
        weights[self._layer[:, :-1]] = self._transform(spectrum.T, inverse=True)
        weights[self._layer[:, -1]] = coefficients[:units]
        return weights

    def _transform(self, rows: FloatArray, *, inverse: bool) -> FloatArray:
        if not self._image:
            return rows
        from scipy.fft import dctn, idctn

        images = rows.reshape(-1, *self._image)
        axes = range(1, 1 + len(self._image))
        return np.reshape((idctn if inverse else dctn)(images, axes=axes, norm="ortho"), rows.shape)
