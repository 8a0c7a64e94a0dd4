"""Rows of text, from a text file or a sheet, gathered into columns."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from airloom_core.arrays import Array
from airloom_core.errors import BadInput
from airloom_core.files import limits
from airloom_core.files.cache import Arrays
from airloom_core.tables import layout
from airloom_core.tables.layout import SAMPLE_ROWS, HeaderInDoubt, Row
from airloom_core.tables.numbers import BETWEEN, decimal_mark
from airloom_core.tables.table import numbered_names, packed, tidy


class Cells:
    """Finds the header in a file's first rows, and then takes the other rows a block at a time."""

    def __init__(self, path: Path, sample: list[Row], header: bool | None) -> None:
        self._path = path
        self._named = header is not False
        self._blocks: list[list[str]] = []
        self._lines: list[Array] = []
        self._count = 0
        self._units: list[str] = []
        self._notes: list[str] = []
        if len(sample) < 1 + self._named:
            raise BadInput(f"{path}: no data; a table needs a row of column names and rows below it")
        rows = [row for _, row in sample]
        limits.check(path, "columns", max(map(len, rows)), limits.MAX_COLUMNS)
        if self._named:
            start = self._take_header(sample, sure=bool(header))
        else:
            start = layout.data_place(rows)
            self.header = [""] * max(map(len, rows[start:]))
            if start:
                self._notes.append(f"the lines above line {sample[start][0]} are left out.")
        self.add_rows(sample[start:])

    def _take_header(self, sample: list[Row], sure: bool) -> int:
        """The place of the first row of data."""
        rows = [row for _, row in sample]
        place = layout.header_place(rows)
        line, self.header = sample[place]
        below = rows[place + 1 :]
        has_units = layout.begins_with_units(below)
        if not sure and layout.looks_like_data(self.header, below[has_units:]):
            raise HeaderInDoubt(f"{self._path}, line {line}: this row looks like data; add a row of names")
        if has_units:
            self._units = below[0]
            self._notes.append(f"the units in line {sample[place + 1][0]} are left out.")
        return place + 1 + has_units

    def add_rows(self, rows: Iterable[Row]) -> None:
        """Short rows are filled up, and a header that comes again is skipped."""
        width = len(self.header)
        kept = [(line, row) for line, row in rows if row != self.header]
        for line, row in kept:
            if len(row) != width:
                if any(map(str.strip, row[width:])):
                    raise BadInput(
                        f"{self._path}, line {line}: {len(row)} cells under a header of {width}; "
                        "name every column, and quote text that holds the separator"
                    )
                row[:] = row[:width] + [""] * (width - len(row))
        if kept:
            lines, cells = zip(*kept, strict=True)
            self.add_columns(list(map(BETWEEN.join, zip(*cells, strict=True))), lines)

    def add_columns(self, columns: list[str], lines: Sequence[int]) -> None:
        self._count += len(lines)
        limits.check(self._path, "cells or more", self._count * len(columns), limits.MAX_CELLS)
        self._blocks.append(columns)
        numbers = np.arange(lines.start, lines.stop) if isinstance(lines, range) else np.array(lines)
        self._lines.append(numbers.astype(np.int32))

    @cached_property
    def _columns(self) -> dict[int, str]:
        """The joined cells of each column in use, by its place in the file. No rows can be added after this."""
        if not self._count:
            raise BadInput(f"{self._path}: no rows below the column names; add some")
        columns = list(map(BETWEEN.join, zip(*self._blocks, strict=True)))
        self._blocks.clear()
        used = [
            n for n, name in enumerate(self.header) if name.strip() or columns[n].replace(BETWEEN, "").strip()
        ]
        return {n: columns[n] for n in (used if self._named else range(used[-1] + 1))}

    def decimal_mark(self, separator: str) -> str | None:
        columns = list(self._columns.values())[:50]
        sample = (cell for column in columns for cell in column.split(BETWEEN, SAMPLE_ROWS)[:SAMPLE_ROWS])
        return decimal_mark(sample, separator)

    def packed(self, decimal: str | None) -> Arrays:
        places, columns = list(self._columns), list(self._columns.values())
        self._columns.clear()
        names = [tidy(self.header[n]) or f"unnamed {n + 1}" for n in places]
        units = [tidy(self._units[n]) if n < len(self._units) else "" for n in places]
        lines = np.concatenate(self._lines)
        self._lines.clear()
        if footer := layout.footer_rows(columns):
            self._notes.append(f"the remarks or totals from line {lines[-footer]} on are left out.")
            lines = lines[:-footer]
            for n, column in enumerate(columns):
                columns[n] = column.rsplit(BETWEEN, footer)[0]
        names = names if self._named else numbered_names(len(places))
        return packed(names, columns, lines, decimal, units, self._notes)
