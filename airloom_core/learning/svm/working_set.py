"""A binary SVM solved on a working set: run SMO on it, admit the worst violators, and repeat.

Only the working set has a Gram matrix. Any other sample keeps a lower bound on its slack, the distance of
its residual from the wrong side of the bias, and is scored again when the model has moved that far.
"""

import numpy as np
from numba import njit

from airloom_core.arrays import Array, Float32Array, FloatArray, IntArray
from airloom_core.learning.svm.smo import MOST_SAMPLES, smo

TOLERANCE = 1e-3
"""libsvm's stopping rule: the largest gap between the residuals of a violating pair."""

LOW, HIGH, BETA, RESIDUAL, SLACK, NORM, WORKING = range(7)
"""The rows of a pair's table, which has a column for each sample."""

SIZE, CACHED, PINNED, AIM, ROUNDING, STUCK = range(6)
"""A pair's status: the working set's size, how many of it have Gram rows, whether a support vector fixes
the bias, the next round's tolerance, the error that residuals may have gathered since they came from w,
and whether SMO ran out of steps."""

SOLVED, NEEDS_ROOM, STALLED = range(3)

_KEPT_SLACK = 0.05
_LEAST_INTAKE = 64
_TILE = 64
_EPSILON = 2.0**-24


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _dots(data: Float32Array, rows: IntArray, vector: Array, out: Array) -> None:
    """data[rows] @ vector, in the vector's precision. Unlike BLAS, each sum's bits ignore the other rows."""
    last = len(rows) - 1
    for k in range(0, last + 1, 4):
        k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
        a, b, c, d = rows[k], rows[k1], rows[k2], rows[k3]
        sum_a = sum_b = sum_c = sum_d = vector.dtype.type(0)
        for f in range(data.shape[1]):
            sum_a += data[a, f] * vector[f]
            sum_b += data[b, f] * vector[f]
            sum_c += data[c, f] * vector[f]
            sum_d += data[d, f] * vector[f]
        out[k3], out[k2], out[k1], out[k] = sum_d, sum_c, sum_b, sum_a


@njit(inline="always")
def _combine(data: Float32Array, rows: IntArray, factors: Array, out: Array) -> None:
    """factors @ data[rows], four rows to a pass."""
    for f in range(len(out)):
        out[f] = 0
    whole = len(rows) // 4 * 4
    for k in range(0, whole, 4):
        a, b, c, d = rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
        p, q, r, s = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        for f in range(len(out)):
            out[f] += (p * data[a, f] + q * data[b, f]) + (r * data[c, f] + s * data[d, f])
    for k in range(whole, len(rows)):
        a, p = rows[k], factors[k]
        for f in range(len(out)):
            out[f] += p * data[a, f]


@njit(cache=True, nogil=True)
def enter(
    data: Float32Array,
    row: int,
    bound: float,
    norm: float,
    sample: int,
    rows: IntArray,
    table: FloatArray,
    work: IntArray,
    status: FloatArray,
    weights: FloatArray,
) -> bool:
    """Record a sample whose β lies between 0 and `bound` (y·C); say whether the pair needs solving."""
    sign = 1.0 if bound > 0 else -1.0
    residual = sign - _score(data[row], weights)
    slack = sign * (weights[-1] - residual)
    rows[sample] = row
    table[LOW, sample], table[HIGH, sample] = min(bound, 0.0), max(bound, 0.0)
    table[RESIDUAL, sample], table[SLACK, sample], table[NORM, sample] = residual, slack, norm
    if status[PINNED] and slack >= -TOLERANCE / 2:
        return False
    table[WORKING, sample] = 1
    work[int(status[SIZE])] = sample
    status[SIZE] += 1
    return True


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _score(x: Float32Array, weights: FloatArray) -> float:
    total = 0.0
    for f in range(len(x)):
        total += x[f] * weights[f]
    return total


@njit(inline="always")
def _fill_gram(data: Float32Array, rows: IntArray, gram: Array, cached: int, vector: Array) -> None:
    """Add the rows and columns from `cached` on, a tile of samples at a time so that they stay in cache."""
    size = len(rows)
    tile = _TILE if size - cached > 4 else size
    for first in range(0, size, tile):
        for k in range(max(cached, first), size):
            end = min(first + tile, k + 1)
            for f in range(len(vector)):
                vector[f] = data[rows[k], f]
            _dots(data, rows[first:end], vector, gram[k, first:end])
            for other in range(first, end):
                gram[other, k] = gram[k, other]


@njit(cache=True, nogil=True)
def _extremes(table: FloatArray, samples: IntArray) -> tuple[float, float, int, int]:
    """The largest residual that can rise and the least that can fall, and whose they are."""
    top, bottom, highest, lowest = -np.inf, np.inf, -1, -1
    for s in samples:
        if table[BETA, s] < table[HIGH, s] and table[RESIDUAL, s] > top:
            top, highest = table[RESIDUAL, s], s
        if table[BETA, s] > table[LOW, s] and table[RESIDUAL, s] < bottom:
            bottom, lowest = table[RESIDUAL, s], s
    return top, bottom, highest, lowest


@njit(inline="always")
def _slack(table: FloatArray, s: int, bias: float) -> float:
    below: float = bias - table[RESIDUAL, s]
    if table[BETA, s] <= table[LOW, s]:
        return below
    return -below if table[BETA, s] >= table[HIGH, s] else -abs(below)


@njit(inline="always")
def _evict(table: FloatArray, work: IntArray, size: int, gram: Array, keep: tuple[int, int]) -> int:
    """Drop samples with slack to spare, and any if the set is crowded. Those in `keep` ensure progress."""
    for k in range(size - 1, -1, -1):
        s = work[k]
        crowded = k < size - (MOST_SAMPLES - 4 * _LEAST_INTAKE)
        if (crowded or table[SLACK, s] > _KEPT_SLACK) and s != keep[0] and s != keep[1]:
            size -= 1
            table[WORKING, s] = 0
            work[k] = work[size]
            for other in range(size):
                gram[k, other] = gram[other, k] = gram[size, other]
            gram[k, k] = gram[size, size]
    return size


@njit(inline="always")
def _admit(table: FloatArray, work: IntArray, size: int, violators: IntArray, worst: float) -> int:
    """Let the worst violators in; a bisection finds how bad they must be."""
    intake = min(max(_LEAST_INTAKE, size // 2), MOST_SAMPLES - 1 - size)
    enough, too_few = 0.0, worst
    for _ in range(12 if len(violators) > intake else 0):
        middle, found = (enough + too_few) / 2, 0
        for s in violators:
            found += -table[SLACK, s] >= middle
        enough, too_few = (middle, too_few) if found >= intake else (enough, middle)
    end = size + intake
    for s in violators:
        if size < end and -table[SLACK, s] >= enough:
            table[WORKING, s] = 1
            work[size] = s
            size += 1
    return size


@njit(cache=True, nogil=True, error_model="numpy")
def solve(
    data: Float32Array,
    count: int,
    rows: IntArray,
    table: FloatArray,
    work: IntArray,
    status: FloatArray,
    weights: FloatArray,
    gram: Array,
) -> int:
    """Run rounds until the pair is SOLVED, `gram` NEEDS_ROOM, or SMO has STALLED. Call again to go on."""
    features = data.shape[1]
    vector, products = np.empty(features, gram.dtype), np.empty(count, gram.dtype)
    due, due_rows = np.empty(count, np.int64), np.empty(count, np.int64)
    while True:
        size = int(status[SIZE])
        if size > len(gram):
            return NEEDS_ROOM
        local = np.empty((4, size), np.float64)
        for k in range(size):
            s = work[k]
            due_rows[k] = rows[s]
            local[0, k], local[1, k], local[2, k] = table[BETA, s], table[LOW, s], table[HIGH, s]
            local[3, k] = table[RESIDUAL, s] - weights[features]
        _fill_gram(data, due_rows[:size], gram, int(status[CACHED]), vector)
        if status[STUCK]:
            status[STUCK], status[CACHED] = False, size
            return STALLED
        converged = smo(gram, local[0], local[1], local[2], local[3], 0.8 * status[AIM], 4000 + 12 * size)

        for k in range(size):
            s = work[k]
            products[k] = local[0, k] - table[BETA, s]
            status[ROUNDING] += _EPSILON * (1 + abs(products[k]) * table[NORM, s] ** 2)
            table[BETA, s], table[RESIDUAL, s] = local[0, k], local[3, k] + weights[features]
        _combine(data, due_rows[:size], products, vector)
        moved = 0.0
        for f in range(features):
            moved += vector[f] * vector[f]
            weights[f] += vector[f]
            vector[f] = weights[f]
        moved = np.sqrt(moved)

        if not converged or status[ROUNDING] > TOLERANCE / 20:
            status[ROUNDING] = 0.0
            _dots(data, due_rows[:size], vector, products)
            for k in range(size):
                table[RESIDUAL, work[k]] = (1.0 if local[2, k] > 0 else -1.0) - products[k]
        top, bottom, highest, lowest = _extremes(table, work[:size])
        bias = top if lowest < 0 else bottom if highest < 0 else (top + bottom) / 2
        pinned = top >= bottom
        shift = abs(bias - weights[features]) if pinned else np.inf
        weights[features] = bias

        stale = 0
        for s in range(count):
            table[SLACK, s] -= moved * table[NORM, s] + shift
            due[stale], due_rows[stale] = s, rows[s]
            stale += (table[SLACK, s] < -TOLERANCE / 2) & (table[WORKING, s] == 0)
        _dots(data, due_rows[:stale], vector, products)
        violators, worst = 0, 0.0
        for k in range(stale):
            s = due[k]
            table[RESIDUAL, s] = (1.0 if table[HIGH, s] > 0 else -1.0) - products[k]
            table[SLACK, s] = _slack(table, s, bias)
            if table[SLACK, s] < -TOLERANCE / 2:
                due[violators] = s
                violators += 1
                worst = max(worst, -table[SLACK, s])
        for k in range(size):
            table[SLACK, work[k]] = _slack(table, work[k], bias)

        size = _evict(table, work, size, gram, (highest, lowest))
        status[CACHED], status[PINNED] = size, pinned
        status[SIZE] = _admit(table, work, size, due[:violators], worst)
        # While many samples are still to come in, a rough solution will do.
        status[AIM] = max(TOLERANCE, min(worst, 1.0) / 4) if violators > 8 else TOLERANCE
        if not violators and top - bottom < TOLERANCE:
            if not pinned and highest >= 0 and lowest >= 0:
                # A range of biases is optimal, and libsvm takes its middle. All residuals are fresh.
                for s in range(count):
                    due[s] = s
                top, bottom, highest, lowest = _extremes(table, due)
                weights[features] = (top + bottom) / 2
                for s in range(count):
                    table[SLACK, s] = _slack(table, s, float(weights[features]))
            return SOLVED
        status[STUCK] = not converged
