"""Named columns, each of which can be had as text or as numbers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from unicodedata import normalize

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.errors import BadInput, suggest
from airloom_core.files.cache import Arrays
from airloom_core.tables.numbers import (
    BETWEEN,
    NO_TEXT,
    MarkInDoubt,
    cells_of,
    infinity,
    parse_column,
    unit_of,
)

_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f]")


def _name_key(name: str) -> str:
    """NumPy and ns-3 write a comment sign before the first name."""
    return re.sub(r"[\s_]+", "_", normalize("NFKC", re.sub("^[#%] ", "", tidy(name))).casefold())


def tidy(text: str) -> str:
    """The text with plain, single spaces inside it only, and no terminal codes."""
    return " ".join(_CONTROLS.sub("", text).split())


def numbered_names(count: int) -> list[str]:
    """The names of columns that have none."""
    return [str(n + 1) for n in range(count)]


def joined(values: Iterable[object]) -> str:
    return BETWEEN.join("" if value is None else str(value).replace(BETWEEN, "") for value in values)


def _stored(texts: Sequence[str]) -> Array:
    return np.frombuffer(joined(texts).encode(errors="replace"), np.uint8)


def packed(
    names: Sequence[str],
    columns: Sequence[str | Array],
    lines: Array,
    decimal: str | None,
    units: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Arrays:
    """A table as plain arrays, which the cache can keep. Each column is its cells, joined, or its numbers."""
    values, doubts = np.zeros((len(columns), len(lines))), np.zeros(len(columns), "U40")
    text = bytearray()
    ends = [0]
    for position, column in enumerate(columns):
        if isinstance(column, str):
            text += column.encode(errors="replace")
            try:
                values[position] = parse_column(column, decimal)
            except MarkInDoubt as doubt:  # an error only if the column is used
                doubts[position] = str(doubt)
        else:
            values[position] = column
        ends.append(len(text))
    return {
        "names": _stored(names),
        "units": _stored(units or [""] * len(names)),
        "notes": _stored(notes),
        "decimal": _stored([decimal or ""]),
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
    _taken: IntArray | None = None
    """Which rows these are. A part shares the whole's numbers, so all parts read alike."""

    @classmethod
    def of(cls, columns: Mapping[Any, Any]) -> Self:
        """Build a table from a mapping of names to values, or a data frame."""
        cells = [np.atleast_1d(columns[name]) for name in columns]
        if len(set(map(len, cells))) != 1 or not len(cells[0]):
            raise BadInput("the given rows: there must be columns, all of one length and not empty")
        lines = np.arange(1, len(cells[0]) + 1)
        return cls("the given rows", packed(list(columns), list(map(joined, cells)), lines, "."))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A name that comes again gets a suffix, as in pandas: `size`, `size.1`."""
        written = self._texts("names")
        taken = set(written)
        suffixes = dict[str, int]()
        names = []
        for name in written:
            unique = name
            while name in suffixes and unique in taken:
                suffixes[name] += 1
                unique = f"{name}.{suffixes[name]}"
            suffixes.setdefault(name, 0)
            taken.add(unique)
            names.append(unique)
        return tuple(names)

    @cached_property
    def repeated(self) -> dict[str, str]:
        """The names that got a suffix, each with its name in the file."""
        pairs = zip(self.names, self._texts("names"), strict=True)
        return {name: written for name, written in pairs if name != written}

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out of the file, or renamed."""
        notes = list(filter(None, self._texts("notes")))
        if self.repeated:
            notes.append(f"columns that repeat a name are called {', '.join(self.repeated)[:300]}.")
        return tuple(f"{Path(self.source).name}: {note}" for note in notes)

    @property
    def decimal(self) -> str | None:
        """The file's decimal mark, unless it is in doubt."""
        return self._texts("decimal")[0] or None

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

    def renamed(self, names: Sequence[str]) -> Self:
        return replace(self, _arrays=self._arrays | {"names": _stored(names)})

    def unit(self, name: str) -> str:
        """What the row of units says of a column, or else what follows its first numbers, if anything."""
        position = self._position(name)
        first = self._bytes(position)[:1000].tobytes().decode(errors="ignore").split(BETWEEN)
        return self._texts("units")[position] or next(filter(None, map(unit_of, first[:-1] or first)), "")

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        return self.names[self._position(name)]

    def text(self, name: str) -> list[str]:
        """A column of tidy cells; a missing value is the empty string."""
        position = self._position(name)
        column = self._bytes(position).tobytes().decode()
        if not column:  # the file holds numbers, not their text
            values, codes = np.unique(self._own(self._arrays["values"][position]), return_inverse=True)
            texts = ["" if np.isnan(value) else str(value).removesuffix(".0") for value in values]
            return np.array(texts, object)[codes].tolist()  # type: ignore[no-any-return]
        clean = {cell: tidy(cell) for cell in set(cells_of(column))}
        clean |= {cell: "" for cell, text in clean.items() if text.casefold() in NO_TEXT}
        return self._own(np.fromiter(map(clean.__getitem__, cells_of(column)), object)).tolist()  # type: ignore[no-any-return]

    def numbers(self, name: str, infinite: bool = False) -> FloatArray:
        """A column as float64; a missing value is NaN. Other text is an error, as is `inf` unless allowed."""
        values, strays = self.parse(name)
        if infinite and len(strays):
            text = self.text(name)
            values[strays] = [infinity(text[row]) for row in strays]
            strays = strays[values[strays] == 0]
        if len(strays):
            row = strays[0]
            raise BadInput(
                f"{self.source}, line {self.lines[row]}: {self.text(name)[row][:40]!r} in column "
                f"{self.find(name)} is not a finite number; correct it, or leave the cell empty"
            )
        return values

    def parse(self, name: str) -> tuple[FloatArray, IntArray]:
        """A column's numbers, with NaN elsewhere, and the rows that hold something else."""
        position = self._position(name)
        if cell := str(self._arrays["doubts"][position]):
            raise BadInput(
                f"{self.source}: the mark in {cell!r} in column {name} may be for decimals or thousands; "
                "save the file with commas between cells and decimal points, or set data.decimal"
            )
        values = self._own(self._arrays["values"][position])
        strays = np.isinf(values)
        return np.where(strays, np.nan, values), np.flatnonzero(strays)

    def _texts(self, key: str) -> list[str]:
        return self._arrays[key].tobytes().decode().split(BETWEEN)

    def _bytes(self, position: int) -> Array:
        start, end = self._arrays["ends"][position:][:2]
        return self._arrays["text"][start:end]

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
