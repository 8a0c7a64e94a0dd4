"""The rows of a user's data set as flat float32 features, and what is needed to shape them again."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.errors import BadInput

LABEL_NAMES = ("label", "labels", "target", "y")
_LARGEST_WHOLE = 2**24
"""float32 holds every whole number up to this exactly."""


@dataclass(frozen=True)
class Part:
    """One array of a row. `name` is empty for a member of a tuple; numpy and PyTorch both know `dtype`."""

    name: str
    shape: tuple[int, ...]
    dtype: str

    @classmethod
    def of(cls, name: str, values: Array) -> Self:
        dtype = {"f": "float32", "c": "complex64", "b": "bool"}.get(values.dtype.kind, "int64")
        return cls(name, values.shape, dtype)

    @property
    def width(self) -> int:
        """The number of features of this part. A complex value takes two."""
        return math.prod(self.shape) * (1 + (self.dtype == "complex64"))

    def holds(self, shape: tuple[int, ...]) -> bool:
        """A shorter sequence is padded."""
        is_sequence = len(shape) == len(self.shape) in (1, 2) and shape[1:] == self.shape[1:]
        return shape == self.shape or (is_sequence and shape[0] < self.shape[0])

    def __str__(self) -> str:
        return f"{self.name or 'an input'} ({self.dtype}, shape {self.shape})"


@dataclass(frozen=True)
class Parts:
    inputs: tuple[Part, ...]
    label: Part

    @property
    def are_named(self) -> bool:
        return bool(self.inputs[0].name)

    @property
    def width(self) -> int:
        return sum(part.width for part in self.inputs)

    def flatten(self, rows: Sequence[Any], where: str) -> Float32Array:
        """(rows, width). A row's label may be there or not."""
        features = np.zeros((len(rows), self.width), np.float32)
        start = 0
        for place, part in enumerate(self.inputs):
            for row, target in zip(rows, features[:, start : start + part.width], strict=True):
                values = self._values(row, place, where)
                if not part.holds(values.shape) or not np.can_cast(values.dtype, part.dtype, "same_kind"):
                    raise BadInput(
                        f"{where}: expected {part}, but a row has {values.dtype} in shape {values.shape}; "
                        "give all rows one type and size"
                    )
                if part.dtype == "complex64":
                    values = values.astype(np.complex64).ravel().view(np.float32)
                elif part.dtype == "int64" and np.abs(values).max(initial=0) > _LARGEST_WHOLE:
                    raise BadInput(
                        f"{where}: {part} has a whole number beyond {_LARGEST_WHOLE:,}; number such ids from 0, "
                        "or list the column in data.ignore"
                    )
                target[: values.size] = values.ravel()
            start += part.width
        return features

    def encode(self, given: Any) -> Float32Array:
        """The features of a data set, a list of its rows, or a batch: an array, a tuple or a mapping of arrays."""
        rows: list[Any]
        if isinstance(given, Mapping):
            rows = [dict(zip(given, row, strict=True)) for row in zip(*given.values(), strict=True)]
        elif isinstance(given, tuple):
            rows = list(zip(*given, strict=True))
        elif hasattr(given, "__getitem__") and hasattr(given, "__len__") and not isinstance(given, str):
            rows = [given[row] for row in range(len(given))]
        else:
            raise BadInput(
                "the given rows: give a data set like those of data.source, or a batch of its inputs"
            )
        return self.flatten(rows, "the given rows")

    def _values(self, row: Any, place: int, where: str) -> Array:
        part = self.inputs[place]
        is_tuple = isinstance(row, tuple) or (isinstance(row, list) and bool(row) and _is_array(row[0], part))
        row = row[0 if part.name else place] if is_tuple else row
        if isinstance(row, Mapping) and part.name in row:
            return as_array(row[part.name])
        if isinstance(row, Mapping) or not (is_tuple or len(self.inputs) == 1):
            raise BadInput(f"{where}: a row lacks {part}")
        return as_array(row)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        def part(fields: Mapping[str, Any]) -> Part:
            return Part(fields["name"], tuple(fields["shape"]), fields["dtype"])

        return cls(tuple(map(part, stored["inputs"])), part(stored["label"]))


def _is_array(value: Any, part: Part) -> bool:
    """Whether the first member of a list is a whole input, and not the first value of one."""
    return isinstance(value, Mapping) or as_array(value).ndim == len(part.shape)


def as_array(value: Any) -> Array:
    """A Pillow image becomes (channels, height, width) within 0..1, as under torchvision's `ToTensor`."""
    if hasattr(value, "getbands"):
        pixels = np.atleast_3d(np.asarray(value)).transpose(2, 0, 1)
        return pixels.astype(np.float32) / (255 if pixels.dtype == np.uint8 else 1)
    if hasattr(value, "detach"):
        return value.numpy(force=True)  # type: ignore[no-any-return]
    try:
        return np.asarray(value)
    except ValueError:  # lists of several lengths
        return np.array(None)


def take_apart(
    row: Any, label: str | None, ignored: Collection[str]
) -> tuple[list[tuple[str, Array]], tuple[str, Array]]:
    """A row's inputs and its label, each with its name. Columns of text are no inputs."""
    if isinstance(row, Mapping):
        name = label or next((name for name in LABEL_NAMES if name in row), "label")
        if name not in row:
            raise BadInput(
                f"data.label: no column {name} among {', '.join(map(str, row))[:300]}; name the label"
            )
        given = [row]
        target = row[name]
    elif isinstance(row, tuple | list) and len(row) > 1:
        name = ""
        (*given, target) = row
    else:
        raise BadInput(f"data.source: a row is a {type(row).__name__}; give (input, label) or a mapping")
    if isinstance(given[0], Mapping):
        inputs = [
            (key, as_array(value)) for key, value in given[0].items() if key != name and key not in ignored
        ]
        inputs = [(key, values) for key, values in inputs if values.dtype.kind in "buifc"]
    else:
        inputs = [("", as_array(value)) for value in given]
    if not inputs or any(values.dtype.kind not in "buifc" for _, values in inputs):
        raise BadInput("data.source: the inputs must be numbers or images; turn text into token ids first")
    return inputs, (name, as_array(target))
