"""Samples that are read from a user's data set when they are needed, so that augmentation is new at each draw."""

import random
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from airloom_core.arrays import Array, Float32Array, IntArray
from airloom_core.datasets.parts import Parts, as_array
from airloom_core.datasets.samples import Samples
from airloom_core.errors import BadInput
from airloom_core.user_calls import calling_with_seed

KEY = "data.source"
_MOST_BYTES_KEPT = 512_000_000


class Joined:
    """Several data sets, one after another."""

    def __init__(self, datasets: Sequence[Any]) -> None:
        self.datasets = datasets
        self.owners = np.repeat(np.arange(len(datasets)), [len(dataset) for dataset in datasets])
        self._starts = self.owners.searchsorted(np.arange(len(datasets)))

    def __len__(self) -> int:
        return len(self.owners)

    def read(self, numbers: IntArray) -> list[Any]:
        rows: list[Any] = []
        for run in np.split(numbers, np.flatnonzero(np.diff(self.owners[numbers])) + 1):
            owner = self.owners[run[0]]
            dataset = self.datasets[owner]
            places = (run - self._starts[owner]).tolist()
            at_once = getattr(dataset, "__getitems__", None)
            rows += at_once(places) if at_once else [dataset[place] for place in places]
        return rows


class Reader:
    """Rows that are made without a random draw are always the same, so they are kept."""

    def __init__(self, dataset: Joined, parts: Parts, labels: Array, digest: str) -> None:
        self._dataset, self.parts, self._labels, self.digest = dataset, parts, labels, digest
        room = min(len(dataset), _MOST_BYTES_KEPT // (4 * parts.width))
        self._kept = np.empty((room, parts.width), np.float32)  # takes memory only as it fills
        self._is_kept = np.zeros(len(dataset), bool)
        self._draws = False

    def features(self, numbers: IntArray, seed: int | None) -> Float32Array:
        """Without a seed, each row has an augmentation of its own that never changes."""
        features = np.empty((len(numbers), self.parts.width), np.float32)
        is_kept = self._is_kept[numbers]
        features[is_kept] = self._kept[numbers[is_kept]]
        if len(missing := numbers[~is_kept]):
            if seed is not None or not self._draws:
                features[~is_kept] = self._read(missing, seed or 0)
            if seed is None and self._draws:
                features[~is_kept] = [self._read(one, int(one[0]))[0] for one in missing[:, None]]
        return features

    def _read(self, numbers: IntArray, seed: int) -> Float32Array:
        with calling_with_seed(KEY, seed):
            before = _generators()
            rows = self._dataset.read(numbers)
            drew = before != _generators()
        name = self.parts.label.name
        if not np.array_equal([as_array(row[name or -1]) for row in rows], self._labels[numbers]):
            raise BadInput(
                f"{KEY}: a row's label has changed since it was first read; augment only the inputs"
            )
        features = self.parts.flatten(rows, KEY)
        self._draws |= drew
        if not drew:
            fits = numbers < len(self._kept)
            self._kept[numbers[fits]] = features[fits]
            self._is_kept[numbers[fits]] = True
        return features


def _generators() -> tuple[Any, ...]:
    """The states of the global generators."""
    _, key, *rest = np.random.get_state()  # noqa: NPY002
    torch = sys.modules.get("torch")
    return (
        random.getstate(),
        np.asarray(key).tobytes(),
        rest,
        torch and torch.get_rng_state().numpy().tobytes(),
    )


@dataclass(frozen=True)
class DrawnSamples(Samples):
    """`stored` is (rows, 1): the number of each row in the user's data set."""

    reader: Reader = field(kw_only=True)
    is_stored = False

    @property
    def width(self) -> int:
        return self.reader.parts.width

    @property
    def description(self) -> str:
        return self.reader.digest

    def features(self, rows: IntArray | slice = slice(None)) -> Float32Array:
        return self.reader.features(self.stored[rows, 0], None)

    def draw(self, rows: IntArray, rng: np.random.Generator) -> Float32Array:
        return self.reader.features(self.stored[rows, 0], int(rng.integers(2**63)))
