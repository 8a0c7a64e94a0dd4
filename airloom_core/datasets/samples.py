"""Data as the rest of Airloom sees it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from airloom_core.arrays import Array, Float32Array, IntArray


@dataclass(frozen=True)
class Samples:
    """Rows of features with their labels.

    `stored` is (rows, features), float32 or, to keep images small, uint8; features are `stored * scale`.
    `labels` is (rows,) int64 class numbers, or (rows, outputs) float32 for regression.
    """

    stored: Array
    labels: Array
    scale: float = 1.0

    def __len__(self) -> int:
        return len(self.labels)

    def features(self, rows: IntArray | slice = slice(None)) -> Float32Array:
        """A fresh array of the features of `rows`."""
        features = self.stored[rows].astype(np.float32)
        features *= self.scale
        return features

    def take(self, rows: IntArray | slice) -> Self:
        return replace(self, stored=self.stored[rows], labels=self.labels[rows])
