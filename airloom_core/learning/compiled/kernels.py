"""Gradient steps of a linear model, a block of rows at a time so that a step reads each sample once.

Arrays are float32 in C order, and `width` is the features, the bias and zeros up to a multiple of SPAN:

    weights, gradient   (outputs, width)
    block               (BLOCK, width): samples, each followed by a 1 for the bias
    scores              (outputs, BLOCK)

Both matrix products are made of tiles whose sums stay in vector registers, which numba's own loops do not
achieve. Every sum has a fixed order and nothing uses fastmath, so the bits depend on the kind of CPU alone.
The tiles stay in this file because numba's cache notices changes to no other.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from airloom_core.arrays import Array, Float32Array, IntArray

BLOCK = 64
SPAN = 64
"""The columns that a tile of the gradient covers."""
_ROWS = 4
"""The rows that a tile of the scores covers."""
_OUTPUTS = 5
"""The outputs that either tile covers; those left over go one by one."""

_kernel = njit(cache=True, nogil=True, error_model="numpy")
_part = njit(error_model="numpy")


class _Vectors:
    """Writes LLVM's vector code, for a tile of `_OUTPUTS` × `abreast` sums that fits the CPU's registers."""

    def __init__(self, context: Any, builder: Any) -> None:
        self._context, self._builder = context, builder
        _, _, features = context.codegen().magic_tuple()
        self.lanes, self.abreast = (16, 4) if "+avx512f" in features else (8, 2)
        self._type = ir.VectorType(ir.FloatType(), self.lanes)

    def shifted(self, index: Any, by: int) -> Any:
        return self._builder.add(index, index.type(by))

    def item(self, matrix: tuple[Any, Any], row: Any, column: Any) -> Any:
        kind, value = matrix
        array = self._context.make_array(kind)(self._context, self._builder, value)
        return cgutils.get_item_pointer(self._context, self._builder, kind, array, [row, column])

    def load(self, item: Any) -> Any:
        return self._builder.load(self._builder.bitcast(item, self._type.as_pointer()), align=4)

    def add_to(self, item: Any, vector: Any) -> None:
        total = self._builder.fadd(self.load(item), vector)
        self._builder.store(total, self._builder.bitcast(item, self._type.as_pointer()), align=4)

    def repeat(self, item: Any) -> Any:
        first = self._builder.insert_element(self._type(None), self._builder.load(item), cgutils.int32_t(0))
        return self._pick(first, [0] * self.lanes)

    def total(self, vector: Any) -> Any:
        while half := vector.type.count // 2:
            low, high = list(range(half)), list(range(half, 2 * half))
            vector = self._builder.fadd(self._pick(vector, low), self._pick(vector, high))
        return self._builder.extract_element(vector, cgutils.int32_t(0))

    def _pick(self, vector: Any, lanes: list[int]) -> Any:
        return self._builder.shuffle_vector(vector, vector, ir.VectorType(cgutils.int32_t, len(lanes))(lanes))

    def products(self, outputs: int, stop: Any, stride: int, left: Any, right: Any) -> dict[Any, Any]:
        """For each (i, j) of the tile, the sum of left(i, k) × right(j, k) over range(0, stop, stride)."""
        builder = self._builder
        tile = [(i, j) for i in range(outputs) for j in range(self.abreast)]
        sums = {place: cgutils.alloca_once_value(builder, self._type(None)) for place in tile}
        with cgutils.for_range_slice(builder, stop.type(0), stop, stop.type(stride)) as (k, _):
            rights = [right(j, k) for j in range(self.abreast)]
            for i in range(outputs):
                factor = left(i, k)
                for j, other in enumerate(rights):
                    product = builder.fmul(factor, other, flags=["contract"])
                    total = builder.fadd(builder.load(sums[i, j]), product, flags=["contract"])
                    builder.store(total, sums[i, j])
        return {place: builder.load(total) for place, total in sums.items()}


def _score_tile(outputs: int) -> Any:
    """scores[output:, row:] = weights[output:, :stop] @ block[row:, :stop].T, for `outputs` × _ROWS."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        scores, weights, block = zip(signature.args[:3], arguments, strict=False)
        output, first_row, stop = arguments[3:]
        v = _Vectors(context, builder)
        for offset in range(0, _ROWS, v.abreast):
            row = v.shifted(first_row, offset)
            sums = v.products(
                outputs,
                stop,
                v.lanes,
                lambda i, k: v.load(v.item(weights, v.shifted(output, i), k)),
                lambda j, k, row=row: v.load(v.item(block, v.shifted(row, j), k)),
            )
            for (i, j), vector in sums.items():
                builder.store(v.total(vector), v.item(scores, v.shifted(output, i), v.shifted(row, j)))

    return _as_intrinsic(write)


def _gradient_tile(outputs: int) -> Any:
    """gradient[output:, column:] += slopes[output:, :stop] @ block[:stop, column:], for `outputs` × SPAN."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        gradient, slopes, block = zip(signature.args[:3], arguments, strict=False)
        output, first_column, stop = arguments[3:]
        v = _Vectors(context, builder)
        for offset in range(0, SPAN, v.abreast * v.lanes):
            columns = [v.shifted(first_column, offset + j * v.lanes) for j in range(v.abreast)]
            sums = v.products(
                outputs,
                stop,
                1,
                lambda i, k: v.repeat(v.item(slopes, v.shifted(output, i), k)),
                lambda j, k, columns=columns: v.load(v.item(block, k, columns[j])),
            )
            for (i, j), vector in sums.items():
                v.add_to(v.item(gradient, v.shifted(output, i), columns[j]), vector)

    return _as_intrinsic(write)


def _as_intrinsic(write: Any) -> Any:
    def typed(context: Any, result: Any, left: Any, right: Any, output: Any, start: Any, stop: Any) -> Any:
        return types.void(result, left, right, types.intp, types.intp, types.intp), write

    return intrinsic(typed)


_score_several, _score_one = _score_tile(_OUTPUTS), _score_tile(1)
_add_several, _add_one = _gradient_tile(_OUTPUTS), _gradient_tile(1)

_TAYLOR = tuple(np.float32(math.log(2) ** n / math.factorial(n)) for n in range(7, -1, -1))
_LOG2_E, _LEAST_POWER = np.float32(math.log2(math.e)), np.float32(-127)


@_part
def _exp(value: Any) -> Any:
    """eˣ for x ≤ 0, in a form that vectorises. NaN stays NaN, and what is below 2⁻¹²⁶ may be 0."""
    power = value * _LOG2_E
    whole = np.rint(power if power > _LEAST_POWER else _LEAST_POWER)
    rest = np.float32(0) if power < _LEAST_POWER else power - whole
    result = np.float32(0)
    for coefficient in _TAYLOR:
        result = result * rest + coefficient
    return result * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@_part
def _softmax(scores: Float32Array, spare: Float32Array) -> None:
    for row in range(BLOCK):
        spare[0, row], spare[1, row] = scores[0, row], 0
    for output in range(len(scores)):
        for row in range(BLOCK):
            spare[0, row] = max(spare[0, row], scores[output, row])
    for output in range(len(scores)):
        for row in range(BLOCK):
            scores[output, row] = _exp(scores[output, row] - spare[0, row])
            spare[1, row] += scores[output, row]
    for output in range(len(scores)):
        for row in range(BLOCK):
            scores[output, row] /= spare[1, row]


@_kernel
def descend(
    stored: Array,
    scale: Any,
    labels: Array,
    rows: IntArray,
    steps: int,
    rule: tuple[Any, Any, Any],
    model: Float32Array,
    scratch: tuple[Float32Array, Float32Array, Float32Array],
    all_scores: Float32Array,
) -> None:
    """Take `steps` steps on `rows` of the samples, by the rule (rate, l2, proximal).

    `model` stacks the weights, the last step's gradient, the round's first weights and the correction.
    `all_scores` is (outputs, rows) to receive the last step's scores, or empty.
    """
    rate, l2, proximal = rule
    weights, gradient, start, correction = model[0], model[1], model[2], model[3]
    block, scores, spare = scratch
    features, (outputs, width) = stored.shape[1], weights.shape
    tiled, share = outputs - outputs % _OUTPUTS, np.float32(1 / len(rows))
    for step in range(steps):
        for output in range(outputs):
            for column in range(width):
                gradient[output, column] = 0
        for first in range(0, len(rows), BLOCK):
            count = min(BLOCK, len(rows) - first)
            if step == 0 or len(rows) > BLOCK:
                for row in range(count):
                    source = np.uintp(rows[first + row])
                    for column in range(features):
                        block[row, column] = np.float32(stored[source, column]) * scale
                    block[row, features] = 1

            for output in range(0, tiled, _OUTPUTS):
                for row in range(0, count, _ROWS):
                    _score_several(scores, weights, block, output, row, features + 1)
            for output in range(tiled, outputs):
                for row in range(0, count, _ROWS):
                    _score_one(scores, weights, block, output, row, features + 1)
            for output in range(len(all_scores)):
                for row in range(count):
                    all_scores[output, first + row] = scores[output, row]

            if labels.ndim == 1:
                _softmax(scores, spare)
                for row in range(count):
                    scores[labels[rows[first + row]], row] -= np.float32(1)
            else:
                for row in range(count):
                    for output in range(outputs):
                        scores[output, row] -= labels[rows[first + row], output]
            for output in range(outputs):
                for row in range(count):
                    scores[output, row] *= share

            for column in range(0, width, SPAN):
                for output in range(0, tiled, _OUTPUTS):
                    _add_several(gradient, scores, block, output, column, count)
                for output in range(tiled, outputs):
                    _add_one(gradient, scores, block, output, column, count)

        for output in range(outputs):
            for column in range(features + 1):
                weight = weights[output, column]
                pull = l2 * weight + proximal * (weight - start[output, column]) + correction[output, column]
                weights[output, column] = weight - rate * (gradient[output, column] + pull)
