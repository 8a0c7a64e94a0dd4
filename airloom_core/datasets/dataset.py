"""A whole data set, ready to train on."""

from dataclasses import dataclass
from typing import Any

from airloom_core.arrays import Float32Array, IntArray
from airloom_core.datasets.encoding import Encoding
from airloom_core.datasets.samples import Samples


@dataclass(frozen=True)
class Dataset:
    """The splits of a data set. Their arrays may be read-only maps of a file."""

    train: Samples
    test: Samples
    validation: Samples | None = None
    classes: tuple[str, ...] = ()
    """The name of each class number; empty for regression."""
    image_shape: tuple[int, ...] | None = None
    owners: IntArray | None = None
    """The number of each training row's writer or user."""
    notes: tuple[str, ...] = ()
    """What was done to the data, for the run to report."""
    fitted: Encoding | None = None
    """How rows were encoded, if they are not the features themselves."""
    test_owners: IntArray | None = None
    validation_owners: IntArray | None = None
    """These two number owners as `owners` does, where that is known."""
    held_out_devices: IntArray | None = None
    """At the AP, under `evaluation.per_device`: the device of each held-out row."""

    @property
    def features(self) -> int:
        return self.train.width

    @property
    def classification(self) -> bool:
        return bool(self.classes)

    @property
    def outputs(self) -> int:
        """Classes, or numbers to predict."""
        return len(self.classes) or int(self.train.labels.shape[1])

    @property
    def encoding(self) -> Encoding:
        """What a trained model needs for new rows; a run stores its `to_json()`."""
        return self.fitted or Encoding(self.features, self.classes, pixel_scale=self.train.scale)

    def held_out(self, split: str) -> Samples:
        """The rows that `evaluation.split` names."""
        samples = self.test if split == "test" else self.validation
        assert samples is not None
        return samples

    def encode(self, rows: Any) -> Float32Array:
        """The features of new raw rows, made as those of the training rows were."""
        return self.encoding.encode(rows)
