"""An active-set method for the duals on which SMO zigzags.

Those have features of very unequal scales, or nearly as many free support vectors as features. Each step
minimises over the free β, as far as the first bound, with a Cholesky factor RᵀR that follows the free set.
"""

import numpy as np
from numba import njit

from airloom_core.arrays import Array, FloatArray, IntArray

_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


@_kernel
def _forward(factor: FloatArray, x: FloatArray) -> None:
    """x ← R⁻ᵀx."""
    for i in range(len(x)):
        x[i] /= factor[i, i]
        known, row, rest = x[i], factor[i, i + 1 :], x[i + 1 :]
        for k in range(len(rest)):
            rest[k] -= known * row[k]


@_kernel
def _dot(a: FloatArray, b: FloatArray) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@_kernel
def _append(factor: FloatArray, gram: Array, free: IntArray, lift: float, ridge: float) -> None:
    """Extend the factor of K + lift·11ᵀ + ridge·I by the last of `free`. As Σβ = 0, `lift` moves no step."""
    last = len(free) - 1
    column, row = np.empty(last), gram[free[last]]
    for k in range(last):
        column[k] = row[free[k]] + lift
    _forward(factor, column)
    for k in range(last):
        factor[k, last] = column[k]
    factor[last, last] = np.sqrt(max(row[free[last]] + lift - _dot(column, column), 0.0) + ridge)


@_kernel
def _remove(factor: FloatArray, free: IntArray, gone: int) -> None:
    """Delete a column, and make the factor triangular again by Givens rotations."""
    last = len(free) - 1
    for i in range(last + 1):
        row = factor[i, max(gone, i - 1) : last + 1]
        for k in range(len(row) - 1):
            row[k] = row[k + 1]
    for i in range(gone, last):
        free[i] = free[i + 1]
        upper, lower = factor[i, i:last], factor[i + 1, i:last]
        length = np.hypot(upper[0], lower[0])
        cos, sin = upper[0] / length, lower[0] / length
        for k in range(len(upper)):
            upper[k], lower[k] = cos * upper[k] + sin * lower[k], cos * lower[k] - sin * upper[k]


@_kernel
def _direction(factor: FloatArray, residuals: FloatArray, free: IntArray) -> FloatArray:
    """The Newton step in the free β that keeps their sum."""
    count = len(free)
    step, ones = np.empty(count), np.empty(count)
    for k in range(count):
        step[k], ones[k] = residuals[free[k]] - residuals[free[0]], 1.0
    _forward(factor, step)
    _forward(factor, ones)
    bias, total = _dot(ones, step) / _dot(ones, ones), 0.0
    for i in range(count - 1, -1, -1):
        step[i] = (step[i] - bias * ones[i] - _dot(step[i + 1 :], factor[i, i + 1 :])) / factor[i, i]
        total += step[i]
    for k in range(count):
        step[k] -= total / count
    return step


@_kernel
def newton(
    gram: Array,
    beta: FloatArray,
    low: FloatArray,
    high: FloatArray,
    residuals: FloatArray,
    tolerance: float,
    precision: float,
) -> None:
    """Improve `beta` and its `residuals` in place. `precision` is the relative rounding error of `gram`."""
    size, count, lift = len(beta), 0, 1e-30
    factor, free = np.empty((size, size)), np.empty(size, np.int64)
    for s in range(size):
        lift += gram[s, s] / size
    ridge = 32 * precision * lift
    for s in range(size):
        if low[s] < beta[s] < high[s]:
            free[count] = s
            count += 1
            _append(factor, gram, free[:count], lift, ridge)

    for _ in range(4 * size):
        if not count:
            return
        direction = _direction(factor, residuals, free[:count])
        length, blocking = 1.0, -1
        for k in range(count):
            s = free[k]
            room = (high[s] if direction[k] > 0 else low[s]) - beta[s]
            if abs(room) < length * abs(direction[k]):
                length, blocking = room / direction[k], k
        for k in range(count):
            s, step = free[k], length * direction[k]
            end = high[s] if direction[k] > 0 else low[s]
            beta[s] = end if k == blocking else min(max(beta[s] + step, low[s]), high[s])
            row = gram[s]
            for other in range(size):
                residuals[other] -= step * row[other]
        if blocking >= 0:
            if not length and blocking == count - 1:
                return  # the variable that was freed last cannot move
            _remove(factor, free[:count], blocking)
            count -= 1
            continue

        bias, worst, newcomer = residuals[free[0]], tolerance / 4, -1
        for s in range(size):
            violation = (residuals[s] - bias) * ((beta[s] <= low[s]) - (beta[s] >= high[s]))
            if violation > worst:
                worst, newcomer = violation, s
        for k in range(count):
            newcomer = -1 if free[k] == newcomer else newcomer
        if newcomer < 0:
            return
        free[count] = newcomer
        count += 1
        _append(factor, gram, free[:count], lift, ridge)
