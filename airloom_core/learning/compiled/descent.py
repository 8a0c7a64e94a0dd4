"""A linear model and a shard, laid out for the kernel."""

import math

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.datasets.samples import Samples
from airloom_core.learning.compiled.kernels import BLOCK, SPAN, descend
from airloom_core.learning.model import LocalWork

_CACHE_LINE = 64
_NO_SCORES = np.empty((0, 0), np.float32)


class Descent:
    """`matrix` is (features + 1, outputs). The kernel checks no index, so the shapes are checked here."""

    def __init__(self, matrix: Float32Array, shard: Samples) -> None:
        self._inputs, outputs = matrix.shape
        labels = shard.labels
        fit = labels.min() >= 0 and labels.max() < outputs if labels.ndim == 1 else labels.shape[1] == outputs
        if not fit or shard.stored.shape != (len(labels), self._inputs - 1):
            raise ValueError(f"the samples do not fit {self._inputs - 1} features and {outputs} outputs")
        width = -(-self._inputs // SPAN) * SPAN
        self._shard = shard
        self._samples = _read_only(shard.stored), np.float32(shard.scale), _read_only(labels)
        self._scratch = _zeros(BLOCK, width), _zeros(outputs, BLOCK), _zeros(2, BLOCK)
        self._model = _zeros(4, outputs, width)
        self._weights: Float32Array
        self._weights, self._gradient, self._start, self._correction = self._model[:, :, : self._inputs].mT
        self._weights[:] = matrix

    def train(self, work: LocalWork) -> Float32Array:
        if work.proximal:
            self._start[:] = self._weights
        if work.correction is not None:
            self._correction[:] = work.correction.reshape(self._inputs, -1)
        rule = np.float32(work.learning_rate), np.float32(work.l2), np.float32(work.proximal)
        whole = work.batch_rows(self._shard) == len(self._shard)
        batches = [np.arange(len(self._shard))] if whole else work.draws(self._shard)
        steps = work.steps if whole else 1
        for rows in batches:
            descend(*self._samples, rows, steps, rule, self._model, self._scratch, _NO_SCORES)
        return self._weights.flatten()

    def scores_and_gradient(self) -> tuple[Float32Array, Float32Array]:
        scores = np.empty((self._model.shape[1], len(self._shard)), np.float32)
        stand_still = (np.float32(0),) * 3
        descend(
            *self._samples, np.arange(len(self._shard)), 1, stand_still, self._model, self._scratch, scores
        )
        return scores.T, self._gradient.flatten()


def _read_only(array: Array) -> Array:
    """numba compiles anew for each layout, and for arrays that can be written to."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def _zeros(*shape: int) -> Float32Array:
    """Zeros that start on a cache line, as a load across two takes twice as long."""
    size = 4 * math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(np.float32).reshape(shape)
