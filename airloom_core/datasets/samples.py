"""Data as the rest of Airloom sees it."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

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
    is_stored: ClassVar[bool] = True
    """False where `features` reads the rows from elsewhere."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def width(self) -> int:
        """The features of a row."""
        return int(self.stored.shape[1])

    @property
    def description(self) -> str:
        """What, beside the bytes of the arrays, tells these samples from others."""
        return repr((self.stored.shape, self.stored.dtype.str, self.scale))

    def features(self, rows: IntArray | slice = slice(None)) -> Float32Array:
        """A fresh array of the features of `rows`."""
        features = self.stored[rows].astype(np.float32)
        features *= self.scale
        return features

    def draw(self, rows: IntArray, rng: np.random.Generator) -> Float32Array:
        """The features for a training step, with any augmentation applied anew."""
        return self.features(rows)

    def take(self, rows: IntArray | slice) -> Self:
        return replace(self, stored=self.stored[rows], labels=self.labels[rows])
