"""CSV and TSV files, as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self
from unicodedata import normalize

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.datasets import limits
from airloom_core.errors import BadInput, suggest

_TEXT = np.dtypes.StringDType()
_NO_TEXT = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "\\n"})
_NO_NUMBER = _NO_TEXT | {"-", "--", "–", "—", ".", "none", "#div/0!", "#value!", "#num!"}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}\s'’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d+)?(?:\s?%)?"
    )
    for mark, group in (".,", ",.")
}
_NOT_PART = {mark: re.compile(rf"[^\deE+\-{mark}]") for mark in ".,"}
_CURRENCIES = str.maketrans("", "", "$€£¥₹")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_ACCOUNTED = re.compile(r"\((.*)\)|(.*\d)-")
_WITH_UNIT = re.compile(r"([+-]?[\d.,]+)(\s*[^\d\s.,%+-][^\d\s]{0,11})")
_ENCODINGS = ["utf_8", "cp1252", "utf_16"]
_SAMPLE_ROWS = 200

Row = tuple[int, list[str]]
"""A line number and its cells."""


def name_key(name: str) -> str:
    """What is compared when columns are looked up."""
    return re.sub(r"[\s_]+", "_", normalize("NFKC", name).strip().casefold())


@dataclass(frozen=True)
class Table:
    """Named columns of text. Names are matched whatever their letter case."""

    source: str
    """Where it came from, for messages."""
    names: tuple[str, ...]
    cells: Array
    """(rows, columns) of text."""
    lines: IntArray
    """Each row's line in the file."""
    decimal: str | None = "."
    """The decimal mark of a column that could be read either way; None if the file does not tell."""
    notes: tuple[str, ...] = ()
    """What was left out of the file."""
    _taken: IntArray | None = None
    """Which rows of `cells` these are. A part shares the whole's numbers, so all parts read alike."""
    _parsed: dict[int, FloatArray] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, columns: Mapping[Any, Any]) -> Self:
        """From a mapping of names to values, or a data frame."""
        values = [["" if v is None else str(v) for v in np.atleast_1d(columns[name])] for name in columns]
        if len(set(map(len, values))) != 1:
            raise BadInput("the given rows: there must be columns, all of one length")
        cells = np.array(values, _TEXT).T
        return cls("the given rows", tuple(map(str, columns)), cells, np.arange(1, len(cells) + 1))

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._positions

    def take(self, rows: Array) -> Self:
        return replace(self, lines=self.lines[rows], _taken=self._own(np.arange(len(self.cells)))[rows])

    def _own(self, column: Array) -> Array:
        return column if self._taken is None else column[self._taken]

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        return self.names[self._position(name)]

    def text(self, name: str) -> list[str]:
        """A column without surrounding spaces; a missing value is the empty string."""
        cells = self._own(self.cells[:, self._position(name)]).tolist()
        clean = {cell: "" if cell.strip().casefold() in _NO_TEXT else cell.strip() for cell in set(cells)}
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
        if position not in self._parsed:
            self._parsed[position] = self._convert(name, self.cells[:, position].tolist())
        values = self._own(self._parsed[position])
        strays = np.isinf(values)
        return np.where(strays, np.nan, values), np.flatnonzero(strays).tolist()

    def _convert(self, name: str, cells: list[str]) -> FloatArray:
        """Infinity stands for text that is no number."""
        if self.decimal == "." and "_" not in "".join(cells):  # Python reads 1_2 as 12
            with suppress(ValueError):
                return np.array(cells, np.float64)
            with suppress(ValueError):
                return np.array(["nan" if cell.lower() in _NO_NUMBER else cell for cell in cells], np.float64)
        bare = {cell: _bare(cell) for cell in dict.fromkeys(cells)}
        present = {cell: text for cell, text in bare.items() if text.casefold() not in _NO_NUMBER}
        present = _without_unit(present)
        mark = self._mark(name, list(present.values()))
        known = dict.fromkeys(bare, np.nan) | {cell: _number(text, mark) for cell, text in present.items()}
        return np.array([known[cell] for cell in cells], np.float64)

    def _mark(self, name: str, cells: list[str]) -> str:
        if mark := _evident_mark(cells) or self.decimal:
            return mark
        for cell in cells:
            if _number(cell, ",") != _number(cell, "."):
                raise BadInput(
                    f"{self.source}: the mark in {cell!r} in column {name} may be for decimals or thousands; "
                    "save the file with commas between cells and decimal points, or set data.decimal"
                )
        return "."

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(name_key(name), []).append(position)
        return positions

    def _position(self, name: str) -> int:
        if name not in self:
            hint = suggest(name, [known.lower() for known in self.names])[:300]
            raise BadInput(f"{self.source}: no column {name!r}; {hint}")
        found = self._positions[name_key(name)]
        if len(found) > 1:
            found = [position for position in found if self.names[position] == name]
        if len(found) != 1:
            raise BadInput(f"{self.source}: several columns are called {name!r}; give each its own name")
        return found[0]


def _bare(cell: str) -> str:
    """Without currency, and with an accountant's minus, (5) or 5-, in front."""
    cell = normalize("NFKC", cell).replace("−", "-").translate(_CURRENCIES).strip()
    negative = _ACCOUNTED.fullmatch(cell)
    return f"-{negative[1] or negative[2]}" if negative else cell


def _without_unit(cells: dict[str, str]) -> dict[str, str]:
    """Strip a unit that the whole column shares. A few codes such as 4G and 5G stay text."""
    found = {cell: match for cell, text in cells.items() if (match := _WITH_UNIT.fullmatch(text))}
    units = {match[2] for match in found.values()}
    if len(set(map(str.strip, units))) != 1 or 2 * len(found) <= len(cells):
        return cells
    if len(found) <= 10 and not units.pop()[0].isspace():
        return cells
    return cells | {cell: match[1] for cell, match in found.items()}


def _number(text: str, mark: str) -> float:
    if not _NUMBER[mark].fullmatch(text):
        return np.inf
    value = float(_NOT_PART[mark].sub("", text).replace(",", "."))
    return value / 100 if text.endswith("%") else value


def _is_number(cell: str) -> bool:
    return any(pattern.fullmatch(_bare(cell)) for pattern in _NUMBER.values())


def _evident_mark(cells: Sequence[str]) -> str | None:
    """The decimal mark shown by most of the cells that can be read in one way only."""
    votes = sum(bool(_NUMBER["."].fullmatch(c)) - bool(_NUMBER[","].fullmatch(c)) for c in cells)
    return None if votes == 0 else "." if votes > 0 else ","


def _rows(text: io.StringIO, delimiter: str, strict: bool = False) -> Iterator[Row]:
    """The rows that are not empty."""
    text.seek(0)
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=strict)
    return ((reader.line_num, row) for row in reader if any(map(str.strip, row)))


def _delimiter(text: io.StringIO) -> str:
    """The one that gives most rows one width. A comma loses ties, as it may be a decimal mark."""

    def fit(delimiter: str) -> tuple[int, int]:
        try:
            rows = [row for _, row in islice(_rows(text, delimiter), _SAMPLE_ROWS)]
        except csv.Error:
            return 0, 0
        width, count = max(Counter(map(len, rows)).items(), key=lambda pair: pair[::-1], default=(0, 0))
        first = next((row for row in rows if len(row) == width), [])
        named = not all(map(_is_number, first))
        return (count, width) if width > 1 and named and 2 * count > len(rows) else (0, 0)

    fits = {delimiter: fit(delimiter) for delimiter in "\t;|,"}
    best = max(fits, key=lambda delimiter: fits[delimiter][0] - 3 * (delimiter == ",") * (fits[";"][0] > 3))
    if fits[best][0]:
        return best
    text.seek(0)
    first = text.readline()
    return max("\t;,", key=first.count)


def _header(sample: list[Row]) -> int:
    """The header's place: the first row to name most columns, unless a fuller row of names follows it."""
    filled = [sum(1 for cell in row if cell.strip()) for _, row in sample]
    usual = sorted(filled)[len(filled) // 2]
    place = next(place for place, count in enumerate(filled) if 2 * count > usual)
    while (
        place + 2 < len(sample)
        and filled[place] + (not sample[place][1][0].strip()) < filled[place + 1]
        and not any(map(_is_number, sample[place + 1][1]))
    ) or (place + 2 < len(sample) and sample[place][1][0].startswith("#") and filled[place] != usual):
        place += 1
    return place


def _body(path: Path, header: list[str], rows: Iterator[Row]) -> tuple[Array, IntArray]:
    width = len(header)
    blocks: list[Array] = [np.empty((0, width), _TEXT)]
    lines = []
    while chunk := list(islice(rows, 1 + 100_000 // width)):
        chunk = [(line, row) for line, row in chunk if row != header]
        for line, row in chunk:
            if len(row) != width:
                if any(map(str.strip, row[width:])):
                    raise BadInput(
                        f"{path}, line {line}: {len(row)} cells under a header of {width}; "
                        "name every column, and quote text that holds the separator"
                    )
                row[:] = row[:width] + [""] * (width - len(row))
            lines.append(line)
        limits.check(path, "cells or more", len(lines) * width, limits.MAX_CELLS)
        blocks.append(np.array([row for _, row in chunk], _TEXT).reshape(-1, width))
    return np.concatenate(blocks), np.array(lines, np.int64)


def _without_footer(table: Table) -> Table:
    """Leave out the remarks and the total below the data. A row is data if others begin as it does."""
    end = len(table)
    while end > max(1, len(table) - 10):
        filled = [cell for cell in map(str.strip, table.cells[end - 1].tolist()) if cell]
        remark = len(filled) == 1 and not _is_number(filled[0]) and (len(table.names) > 2 or " " in filled[0])
        if not (remark or _TOTAL.fullmatch(filled[0])) or len(table.names) == 1:
            break
        if (table.cells[: end - 1, 0] == filled[0]).any():
            break
        end -= 1
    if end == len(table):
        return table
    note = f"{Path(table.source).name}: the remarks or totals from line {table.lines[end]} on are left out."
    return replace(table, cells=table.cells[:end], lines=table.lines[:end], notes=(note,))


def read_table(path: Path | str, decimal: str | None = None) -> Table:
    """Read a delimited text file, gzipped or not, that has a row of column names."""
    from charset_normalizer import from_bytes

    path = Path(path)
    readings = from_bytes(limits.text_bytes(path), cp_isolation=_ENCODINGS, threshold=np.inf)
    decoded = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
    if decoded is None or "\0" in str(decoded):
        raise BadInput(f"{path}: this is not a text file; save it as CSV in UTF-8")
    text = io.StringIO(str(decoded), newline=None)
    del decoded, readings
    delimiter = _delimiter(text)
    rows = _rows(text, delimiter, strict=True)
    try:
        sample = list(islice(rows, _SAMPLE_ROWS))
        if len(sample) < 2:
            raise BadInput(f"{path}: no data; a table needs a row of column names and rows below it")
        place = _header(sample)
        (line, header), sample = sample[place], sample[place + 1 :]
        limits.check(path, "columns", len(header), limits.MAX_COLUMNS)
        if all(map(_is_number, header)) and header != [str(n) for n in range(len(header))]:
            raise BadInput(f"{path}, line {line}: numbers where column names should be; add a row of names")
        cells, lines = _body(path, header, chain(sample, rows))
    except csv.Error as error:
        raise BadInput(f"{path}: not valid CSV ({error}); look for an unmatched quotation mark") from None
    if not len(cells):
        raise BadInput(f"{path}: no rows below the column names; add some")
    used = [n for n, name in enumerate(header) if name.strip() or (np.strings.strip(cells[:, n]) != "").any()]
    names = tuple(header[n].strip() or f"unnamed {n + 1}" for n in used)
    seen = [_bare(cell) for cell in set(cells[:_SAMPLE_ROWS, :50].ravel().tolist())]
    doubt = delimiter == ";" or (delimiter != "," and any("," in cell for cell in filter(_is_number, seen)))
    decimal = decimal or _evident_mark(seen) or (None if doubt else ".")
    cells = cells if len(used) == len(header) else cells[:, used]
    return _without_footer(Table(str(path), names, cells, lines, decimal))
