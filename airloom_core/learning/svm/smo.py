"""Sequential minimal optimisation with second-order selection (Fan, Chen and Lin, JMLR 6, 2005).

The dual is written in β = yα: minimise ½βᵀKβ − yᵀβ with Σβ = 0 and low ≤ β ≤ high. A sample's residual is
y − w·x. At the optimum no sample whose β can rise has a larger residual than one whose β can fall.
"""

from typing import Any

import numpy as np
from numba import njit

from airloom_core.arrays import Array, FloatArray

MOST_SAMPLES = 2048
"""An index must fit in the low bits of a `_key`."""

LANES = 16
"""Loops run over a multiple of this many samples, so they need no scalar tail."""

_INDEX = MOST_SAMPLES - 1
_OVERSHOOT = 1.3
"""Over-relaxation: any factor below 2 still descends, and this one takes fewer steps than 1."""


@njit(inline="always")
def _key(value: Any, index: int) -> Any:
    """An int32 that sorts as `value` and ends in `index`: its maximum vectorises, which argmax does not."""
    bits = np.float32(value).view(np.int32)
    return np.int32(((bits ^ ((bits >> 31) & 0x7FFFFFFF)) & ~_INDEX) | index)


@njit(cache=True, nogil=True, error_model="numpy")
def smo(
    gram: Array,
    beta: FloatArray,
    low: FloatArray,
    high: FloatArray,
    residuals: FloatArray,
    tolerance: float,
    most_steps: int,
) -> bool:
    """Improve `beta` and its `residuals` in place; say whether the gap fell below `tolerance`.

    `gram` is padded with finite values to a multiple of `LANES`, and sets the precision.
    If the steps run out, `residuals` are left as they were.
    """
    real = gram.dtype.type
    size = len(beta)
    width = (size + LANES - 1) // LANES * LANES
    scratch = np.empty((4, width), gram.dtype)
    residual, diagonal, no_rise, no_fall = scratch[0], scratch[1], scratch[2], scratch[3]
    for k in range(width):
        residual[k] = residuals[k] if k < size else 0.0
        diagonal[k] = gram[k, k] if k < size else 0.0
        no_rise[k] = 0.0 if k < size and beta[k] < high[k] else np.inf
        no_fall[k] = 0.0 if k < size and beta[k] > low[k] else np.inf

    i = j = 0
    step = 0.0
    for _ in range(most_steps):
        best = np.int32(-(2**31))
        moved = real(step)
        rising, falling = gram[i], gram[j]
        for k in range(width):
            residual[k] -= moved * (rising[k] - falling[k])
            best = max(best, _key(residual[k] - no_rise[k], k))
        i = int(best & _INDEX)
        top, own, rising = residual[i] - no_rise[i], diagonal[i], gram[i]

        best = widest = np.int32(0)
        for k in range(width):
            gap = max(top - residual[k] - no_fall[k], real(0))
            curvature = max(own + diagonal[k] - real(2) * rising[k], real(1e-12))
            best = max(best, np.int32((np.float32(gap * gap / curvature).view(np.int32) & ~_INDEX) | k))
            widest = max(widest, np.float32(gap).view(np.int32))
        if np.int32(widest).view(np.float32) < tolerance:
            for k in range(size):
                residuals[k] = residual[k]
            return True
        j = int(best & _INDEX)

        curvature = max(own + diagonal[j] - real(2) * gram[i, j], real(1e-12))
        rise, fall = high[i] - beta[i], beta[j] - low[j]
        step = min(_OVERSHOOT * (top - residual[j]) / curvature, rise, fall)
        # A β left a rounding error from its bound would count as free, and pin the bias.
        reach = step + 1e-13 * (abs(beta[i]) + abs(beta[j]))
        beta[i] = high[i] if rise <= reach else beta[i] + step
        beta[j] = low[j] if fall <= reach else beta[j] - step
        no_rise[i] = 0.0 if beta[i] < high[i] else np.inf
        no_fall[j] = 0.0 if beta[j] > low[j] else np.inf
        no_fall[i] = no_rise[j] = 0.0
    return False
