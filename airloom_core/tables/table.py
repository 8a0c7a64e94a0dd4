"""Named columns, each of which can be had as text or as numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self
from unicodedata import normalize

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.datasets.cache import Arrays
from airloom_core.errors import BadInput, suggest
from airloom_core.tables.numbers import BETWEEN, NO_TEXT, MarkInDoubt, parse_column

_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f]")


def _name_key(name: str) -> str:
    return re.sub(r"[\s_]+", "_", normalize("NFKC", tidy(name)).casefold())


def tidy(text: str) -> str:
    """With plain, single spaces inside it only, and no terminal codes."""
    return " ".join(_CONTROLS.sub("", text).split())


def packed(names: Sequence[str], columns: Sequence[str], lines: IntArray, decimal: str | None) -> Arrays:
    """A table as plain arrays, which the cache can keep. Each column is its cells, joined."""
    values, doubts = np.zeros((len(columns), len(lines))), np.zeros(len(columns), "U40")
    text, ends = bytearray(), [0]
    for position, column in enumerate(columns):
        text += column.encode(errors="replace")
        ends.append(len(text))
        try:
            values[position] = parse_column(column, decimal)
        except MarkInDoubt as doubt:  # an error only if the column is used
            doubts[position] = str(doubt)
    return {
        "names": np.frombuffer(BETWEEN.join(names).encode(errors="replace"), np.uint8),
        "text": np.frombuffer(text, np.uint8),
        "ends": np.array(ends),
        "values": values,
        "doubts": doubts,
        "lines": lines,
    }


@dataclass(frozen=True)
class Table:
    """Names are matched whatever their letter case."""

    source: str
    """Where it came from, for messages."""
    _arrays: Arrays
    notes: tuple[str, ...] = ()
    """What was left out of the file."""
    _taken: IntArray | None = None
    """Which rows these are. A part shares the whole's numbers, so all parts read alike."""

    @classmethod
    def of(cls, columns: Mapping[Any, Any]) -> Self:
        """From a mapping of names to values, or a data frame."""

        def cell(value: object) -> str:
            return "" if value is None else str(value).replace(BETWEEN, "")

        cells = [list(map(cell, np.atleast_1d(columns[name]))) for name in columns]
        if len(set(map(len, cells))) != 1 or not cells[0]:
            raise BadInput("the given rows: there must be columns, all of one length and not empty")
        joined, lines = list(map(BETWEEN.join, cells)), np.arange(1, len(cells[0]) + 1)
        return cls("the given rows", packed(list(map(cell, columns)), joined, lines, "."))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self._arrays["names"].tobytes().decode().split(BETWEEN))

    @cached_property
    def lines(self) -> IntArray:
        """Each row's line in the file."""
        return self._own(self._arrays["lines"])

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return _name_key(name) in self._positions

    def take(self, rows: Array) -> Self:
        return replace(self, _taken=self._own(np.arange(len(self._arrays["lines"])))[rows])

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        return self.names[self._position(name)]

    def text(self, name: str) -> list[str]:
        """A column of tidy cells; a missing value is the empty string."""
        start, end = self._arrays["ends"][self._position(name) :][:2]
        column = self._arrays["text"][start:end].tobytes().decode()
        cells = self._own(np.array(column.split(BETWEEN), object)).tolist()
        clean = {cell: tidy(cell) for cell in set(cells)}
        clean |= {cell: "" for cell, text in clean.items() if text.casefold() in NO_TEXT}
        return [clean[cell] for cell in cells]

    def numbers(self, name: str) -> FloatArray:
        """A column as float64; a missing value is NaN, and other text is an error."""
        values, strays = self.parse(name)
        if strays:
            row = strays[0]
            raise BadInput(
                f"{self.source}, line {self.lines[row]}: {self.text(name)[row][:40]!r} in column "
                f"{self.find(name)} is not a finite number; correct it, or leave the cell empty"
            )
        return values

    def parse(self, name: str) -> tuple[FloatArray, list[int]]:
        """A column's numbers, with NaN elsewhere, and the rows that hold something else."""
        position = self._position(name)
        if cell := str(self._arrays["doubts"][position]):
            raise BadInput(
                f"{self.source}: the mark in {cell!r} in column {name} may be for decimals or thousands; "
                "save the file with commas between cells and decimal points, or set data.decimal"
            )
        values = self._own(self._arrays["values"][position])
        strays = np.isinf(values)
        return np.where(strays, np.nan, values), np.flatnonzero(strays).tolist()

    def _own(self, column: Array) -> Array:
        return column if self._taken is None else column[self._taken]

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(_name_key(name), []).append(position)
        return positions

    def _position(self, name: str) -> int:
        if name not in self:
            hint = suggest(name, [known.lower() for known in self.names])[:300]
            raise BadInput(f"{self.source}: no column {name!r}; {hint}")
        found = self._positions[_name_key(name)]
        if len(found) > 1:
            found = [position for position in found if self.names[position] == name]
        if len(found) != 1:
            raise BadInput(f"{self.source}: several columns are called {name!r}; give each its own name")
        return found[0]
