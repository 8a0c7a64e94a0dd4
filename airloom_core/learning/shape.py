"""What a model must know about the data."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from airloom_core.datasets.dataset import Dataset
from airloom_core.datasets.parts import Parts
from airloom_core.datasets.samples import Samples

TRIAL_ROWS = 3


@dataclass(frozen=True)
class Shape:
    features: int
    outputs: int
    classification: bool
    image_shape: tuple[int, ...] | None
    examples: Samples | None = field(default=None, compare=False, repr=False)
    """A few real rows, on which a PyTorch module is tried."""
    parts: Parts | None = None
    """What the features are made of, if they come from `data.source`."""

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        rows = examples_of(dataset)
        return cls(
            dataset.features,
            dataset.outputs,
            dataset.classification,
            dataset.image_shape,
            rows,
            dataset.encoding.parts,
        )

    def arguments(self) -> dict[str, Any]:
        """What a model's constructor may ask for, and what a run stores."""
        return {
            name: getattr(self, name) for name in ("features", "outputs", "classification", "image_shape")
        }


def examples_of(dataset: Dataset) -> Samples:
    """The first, the middle and the last training row, as neighbours in a file are often alike."""
    return dataset.train.take(np.linspace(0, len(dataset.train) - 1, TRIAL_ROWS).astype(np.int64))
