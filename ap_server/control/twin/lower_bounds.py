"""Proved floors under F* that combine gradients from different rounds.

F_k is λ-strongly convex, so its loss and gradient at any w_k give, for every u,

    F_k(u) ≥ F_k(w_k) + ∇F_k(w_k)ᵀ(u − w_k) + λ‖u − w_k‖²/2 = level_k + slope_kᵀu + λ‖u‖²/2.

The mean of these bounds is below F everywhere, however old each one is, and its least value has a closed form.
This is the bound of MISO (Mairal, "Incremental Majorization-Minimization Optimization", 2015). It is what proves a
target in rounds without some vehicles. A mean of two rounds' bounds is below F too (Drusvyatskiy et al., "An
Optimal First Order Method Based on Optimal Quadratic Averaging", 2018).
"""

import math

import numpy as np

from airloom_core.arrays import Float32Array, FloatArray, IntArray
from ap_server.control.twin.target import floor_of_optimum


class LowerBounds:
    remembers = ("levels", "slopes", "last_floor", "last_centre", "last_gradient")

    def __init__(self, samples: IntArray, l2: float) -> None:
        self._shares = samples / samples.sum()
        self._l2 = l2
        self.levels = np.full(len(samples), np.nan)
        self.slopes = np.zeros((len(samples), 0), np.float32)
        self.last_floor, self.last_centre, self.last_gradient = -math.inf, np.zeros(0), np.zeros(0)
        """The last round's bound: its least value, where that is, and its gradient at the round's weights."""

    @property
    def complete(self) -> bool:
        """Whether every vehicle has reported at least once."""
        return not np.isnan(self.levels).any()

    def renew(self, device: int, weights: FloatArray, loss: float, gradient: Float32Array) -> None:
        if not self.slopes.size:
            self.slopes = np.zeros((len(self.levels), len(weights)), np.float32)
        self.slopes[device] = gradient - self._l2 * weights
        self.levels[device] = loss - (self.slopes[device] + self._l2 / 2 * weights) @ weights

    def at(self, weights: FloatArray) -> tuple[float, FloatArray]:
        """The mean bound and its gradient. They are F and ∇F if every vehicle last reported at `weights`."""
        slope = self._shares @ self.slopes
        value = self._shares @ self.levels + (slope + self._l2 / 2 * weights) @ weights
        return float(value), slope + self._l2 * weights

    def floor(self, weights: FloatArray, value: float, gradient: FloatArray) -> float:
        """The least value of the bound that has this value and gradient at `weights`.

        If the gradient has turned back since the last round, it is that of the best mean of the two rounds'
        bounds, in which the swing cancels.
        """
        floor = floor_of_optimum(value, gradient, self._l2)
        centre = weights - gradient / self._l2
        best = floor
        if self.last_gradient.size and gradient @ self.last_gradient < 0:
            apart = self._l2 / 2 * np.square(centre - self.last_centre).sum()
            rise = self.last_floor - floor
            share = np.clip(0.5 + rise / (2 * apart), 0, 1) if apart else 0.0
            best = float(floor + share * rise + share * (1 - share) * apart)
        self.last_floor, self.last_centre, self.last_gradient = floor, centre, gradient
        return best
