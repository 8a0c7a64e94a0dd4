"""How raw rows become features, and a model's outputs become labels again."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self
from unicodedata import normalize

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray
from airloom_core.datasets.file_form import FileForm
from airloom_core.datasets.parts import Parts
from airloom_core.errors import BadInput
from airloom_core.tables import Table


def category(text: str) -> str:
    """Letter case and a full stop do not tell words apart. Single characters may be classes, and stay."""
    text = normalize("NFKC", text)
    if text.endswith(".") and len(text) > 2 and text[-3:-1].isalpha():
        text = text[:-1]
    return text if len(text) == 1 else " ".join(text.casefold().split())


def finite_numbers(table: Table, name: str) -> FloatArray:
    """A column's numbers. An infinite one, such as a rate over no time, counts as missing."""
    values = table.numbers(name, infinite=True)
    values[np.isinf(values)] = np.nan
    return values


def moments(rows: Array) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Each column's mean and deviation, without its NaNs. A constant column's deviation is given as 1."""
    means, deviations = [], []
    step = 1 + 4_000_000 // len(rows)
    for start in range(0, rows.shape[1], step):
        block = rows[:, start : start + step].astype(np.float64)
        block[:, np.isnan(block).all(axis=0)] = 0.0
        if np.nanmax(np.abs(block)) > 1e100:
            raise BadInput("data: a value is beyond 1e100; if it stands for a missing one, leave it empty")
        deviation = np.nanstd(block, axis=0)
        varies = (np.nanmin(block, axis=0) < np.nanmax(block, axis=0)) & (deviation > 0)
        means += np.nanmean(block, axis=0).tolist()
        deviations += np.where(varies, deviation, 1.0).tolist()
    return tuple(means), tuple(deviations)


@dataclass(frozen=True)
class Column:
    """A column of a table: one feature if it holds numbers, else one for each category."""

    name: str
    fill: float = 0.0
    """Stands in for a missing number."""
    categories: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.categories) or 1

    def encode(self, table: Table) -> Array:
        """(rows, width). A missing or unknown category is all zeros."""
        if not self.categories:
            return np.nan_to_num(finite_numbers(table, self.name), copy=False, nan=self.fill)[:, None]
        places = {name: place for place, name in enumerate(self.categories)}
        texts = table.text(self.name)
        place_of = {text: places.get(category(text), -1) for text in set(texts)}
        codes = np.fromiter(map(place_of.__getitem__, texts), np.int64, len(texts))
        return np.equal.outer(codes, np.arange(self.width))


@dataclass(frozen=True)
class Encoding:
    """Everything learned from the training rows that new rows need. Features are (raw − centre)/spread."""

    features: int
    classes: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    """Empty unless the data came from a table."""
    decimal: str | None = None
    centre: tuple[float, ...] = ()
    """One for each feature, or empty to leave them as they are."""
    spread: tuple[float, ...] = ()
    pixel_scale: float = 1.0
    """What brings an image's pixels to 0..1."""
    ink_is_bright: bool = False
    """Images on white paper are inverted."""
    target_centre: tuple[float, ...] = ()
    target_spread: tuple[float, ...] = ()
    form: FileForm = field(default_factory=FileForm)
    parts: Parts | None = None
    """For the rows of `data.source`, which are never scaled."""

    def encode(self, rows: Any) -> Float32Array:
        """(rows, features) from a file's path, a data frame, a mapping of columns, or an array.

        An array has the columns that became features, in order. Images in floats within 0..1 are taken
        to be scaled already.
        """
        if self.parts:
            return self.parts.encode(rows)
        if isinstance(rows, str | Path):
            rows = (self.form.table if self.columns else self.form.array)(Path(rows), self.decimal)
        if not self.columns:
            return self._from_array(rows)
        if isinstance(rows, Mapping) or hasattr(rows, "columns"):
            rows = Table.of(rows)
        elif not isinstance(rows, Table):
            grid = np.array(rows, object, ndmin=2)
            names = [column.name for column in self.columns]
            if grid.shape[1:] != (len(names),):
                raise BadInput(f"the given rows: each needs the {len(names)} values {', '.join(names)[:300]}")
            rows = Table.of(dict(zip(names, grid.T, strict=True)))
        features = np.empty((len(rows), self.features), np.float32)
        start = 0
        for column in self.columns:
            part = slice(start, start + column.width)
            features[:, part] = self.standardised(column.encode(rows), part)
            start = part.stop
        return features

    def standardised(self, raw: Array, part: slice = slice(None)) -> Float32Array:
        """Some of the features, from raw numbers. A NaN becomes the training mean."""
        with np.errstate(over="ignore"):
            if self.centre:
                raw = (raw - np.array(self.centre[part])) / np.array(self.spread[part])
                raw[np.isnan(raw)] = 0.0
            features = raw.astype(np.float32)
        if not np.isfinite(features).all():
            raise BadInput("data: a feature is missing, infinite or too large for float32; correct the value")
        return features

    def _from_array(self, rows: Any) -> Float32Array:
        if isinstance(rows, Table):
            rows = np.column_stack([rows.numbers(name) for name in rows.names])
        raw = np.asarray(rows)
        one_row = raw.size == self.features
        if raw.dtype.kind not in "buif" or not (one_row or np.prod(raw.shape[1:]) == self.features):
            raise BadInput(
                f"the given rows: each needs {self.features} numbers, but the shape is {raw.shape}"
            )
        features = self.standardised(raw.reshape(-1, self.features))
        if raw.dtype.kind in "ui" or raw.max(initial=0) > 1:
            features *= np.float32(self.pixel_scale)
        if self.ink_is_bright:
            on_paper = features.mean(axis=1) > 0.5
            features[on_paper] = 1 - features[on_paper]
        return features

    def decode(self, predictions: Array) -> Array:
        """Class names from class numbers, or regression outputs in the labels' own units."""
        if self.classes:
            return np.array(self.classes)[predictions]
        if self.target_centre:
            return predictions * np.array(self.target_spread) + np.array(self.target_centre)  # type: ignore[no-any-return]
        return predictions

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        def frozen(fields: Mapping[str, Any]) -> dict[str, Any]:
            return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}

        columns = [Column(**frozen(column)) for column in stored["columns"]]
        form = FileForm(**frozen(stored.get("form", {})))
        parts = Parts.from_json(stored["parts"]) if stored.get("parts") else None
        return cls(**frozen({**stored, "columns": columns, "form": form, "parts": parts}))
