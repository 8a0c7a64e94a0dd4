"""One binary classifier: its samples, its dual solution and the Gram matrix of its working set."""

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray, IntArray
from airloom_core.errors import BadInput
from airloom_core.learning.svm import working_set
from airloom_core.learning.svm.newton import newton
from airloom_core.learning.svm.smo import LANES, MOST_SAMPLES
from airloom_core.learning.svm.working_set import (
    AIM,
    BETA,
    CACHED,
    HIGH,
    LOW,
    NORM,
    RESIDUAL,
    SIZE,
    SLACK,
    WORKING,
)

_SINGLE_PRECISION_LIMIT = 4000.0
"""Past this C·‖x‖², the rounding of float32 products could reach the tolerance."""

_MOST_STALLS = 20_000


def checked_norms(features: Float32Array, c: float) -> FloatArray:
    """‖x‖ along the last axis, for samples and a penalty that the solver can use."""
    if not 0 < c < np.inf:
        raise BadInput(f"the SVM's penalty C is {c}; give a positive, finite number")
    norms: FloatArray = np.sqrt(np.einsum("...f,...f", features, features, dtype=np.float64))
    if not np.isfinite(norms).all():
        raise BadInput("a sample for the SVM holds NaN or infinity; remove it or fill the value in")
    return norms


class Pair:
    """Samples are rows of a matrix `data` that the caller keeps, and that all pairs share."""

    def __init__(self, features: int) -> None:
        self.weights = np.zeros(features + 1)
        self._count = 0
        self._rows = np.zeros(0, np.int64)
        self._table = np.zeros((WORKING + 1, 0))
        self._work = np.zeros(0, np.int64)
        self._status = np.array([0, 0, 0, working_set.TOLERANCE, 0, 0])
        self._gram: Array = np.zeros((0, 0), np.float32)

    @property
    def gram_bytes(self) -> int:
        return self._gram.nbytes

    def forget_gram(self) -> None:
        """Free the Gram matrix. It comes back bit for bit when it is next needed."""
        self._gram = np.zeros((0, 0), self._gram.dtype)
        self._status[CACHED] = 0

    def add(self, data: Float32Array, row: int, bound: float, norm: float) -> bool:
        """Learn one more sample, whose `bound` is y·C; say whether that took solving."""
        if self._count == len(self._rows):
            self._reserve(2 * self._count + 30)
        self._choose_precision(abs(bound), norm)
        self._count += 1
        arrays = self._rows, self._table, self._work, self._status, self.weights
        if not working_set.enter(data, row, bound, norm, self._count - 1, *arrays):
            return False
        self._solve(data)
        return True

    def fit(self, data: Float32Array, rows: IntArray, bounds: FloatArray, norms: FloatArray) -> None:
        """Learn many samples at once, from empty."""
        self._reserve(len(rows))
        self._choose_precision(np.abs(bounds).max(), norms.max())
        self._rows[:] = rows
        self._table[LOW] = np.minimum(bounds, 0)
        self._table[HIGH] = np.maximum(bounds, 0)
        self._table[NORM] = norms
        self._table[SLACK] = -np.inf
        arrays = self._rows, self._table, self._work, self._status, self.weights
        working_set.enter(data, int(rows[0]), float(bounds[0]), float(norms[0]), 0, *arrays)
        self._count = len(rows)
        self._solve(data)

    def state(self) -> dict[str, Array]:
        """Copies of all but the Gram matrix. Only the arrays' last axes vary in length."""
        return {
            "weights": self.weights.copy(),
            "rows": self._rows[: self._count].copy(),
            "table": self._table[:, : self._count].copy(),
            "work": self._work[: int(self._status[SIZE])].copy(),
            "status": np.where(np.arange(len(self._status)) == CACHED, 0, self._status),
            "double": np.array([self._gram.dtype == np.float64]),
        }

    def restore(self, state: dict[str, Array]) -> None:
        self.weights = state["weights"].copy()
        self._status = state["status"].copy()
        self._rows, self._table, self._work = state["rows"], state["table"], state["work"]
        self._count = len(self._rows)
        self._reserve(self._count)
        self._gram = np.zeros((0, 0), np.float64 if state["double"][0] else np.float32)

    def _reserve(self, samples: int) -> None:
        self._rows = _padded(self._rows, (samples,))
        self._table = _padded(self._table, (len(self._table), samples))
        self._work = _padded(self._work, (min(samples, MOST_SAMPLES),))

    def _choose_precision(self, c: float, norm: float) -> None:
        if max(c, 1e-6) * norm * norm > _SINGLE_PRECISION_LIMIT and self._gram.dtype == np.float32:
            self._gram = np.zeros((0, 0))
            self.forget_gram()

    def _solve(self, data: Float32Array) -> None:
        arrays = self._rows, self._table, self._work, self._status, self.weights
        stalls = 0
        while (outcome := working_set.solve(data, self._count, *arrays, self._gram)) != working_set.SOLVED:
            if outcome == working_set.NEEDS_ROOM:
                # An odd multiple keeps a column's entries out of each other's cache sets.
                side = LANES * ((int(1.15 * self._status[SIZE]) // LANES + 1) | 1)
                self._gram = _padded(self._gram, (side, side))
            elif (stalls := stalls + 1) < _MOST_STALLS:
                self._newton(data)
            else:
                raise BadInput("the SVM does not converge; scale the features to about 1, or lower C")

    def _newton(self, data: Float32Array) -> None:
        """Move to the active-set method's solution, if it is better. SMO then checks and finishes it."""
        table = self._table
        work = self._work[: int(self._status[SIZE])]
        beta, residuals = table[BETA, work], table[RESIDUAL, work]
        bounds = (table[LOW, work], table[HIGH, work])
        precision = float(np.finfo(self._gram.dtype).eps)
        newton(self._gram, beta, *bounds, residuals, float(self._status[AIM]), precision)
        # einsum, as BLAS would make the bits depend on its number of threads.
        x = data[self._rows[work]].astype(np.float64)
        step = beta - table[BETA, work]
        change = np.einsum("s,sf", step, x)
        squared = np.square(change).sum()
        if (step * (table[RESIDUAL, work] - self.weights[-1])).sum() > squared / 2:
            self.weights[:-1] += change
            table[BETA, work] = beta
            table[RESIDUAL, work] -= np.einsum("sf,f", x, change)
            table[SLACK] -= np.sqrt(squared) * table[NORM]


def _padded(array: Array, shape: tuple[int, ...]) -> Array:
    larger = np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger
