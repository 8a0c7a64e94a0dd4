"""From a file to its table, parsed once on a machine."""

import csv
import io
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from airloom_core.datasets import limits
from airloom_core.datasets.cache import Arrays, cached
from airloom_core.errors import BadInput
from airloom_core.tables import layout
from airloom_core.tables.layout import SAMPLE_ROWS, Row
from airloom_core.tables.numbers import BETWEEN, decimal_mark, is_number
from airloom_core.tables.table import Table, packed, tidy

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]
_SAMPLE_LINES = 2000
_ROWS_AT_ONCE = 100  # more would outlive a garbage collection, which doubles the time


def read_table(path: Path | str, decimal: str | None = None) -> Table:
    """Read a delimited text file, gzipped or not, that has a row of column names."""
    file = Path(path)
    arrays = cached(f"table {decimal}", [file], lambda: _parse(file, decimal))
    notes = [f"{file.name}: the units in line {n} are left out." for n in arrays["units"]]
    notes += [f"{file.name}: the remarks or totals from line {n} on are left out." for n in arrays["footer"]]
    return Table(str(file), arrays, tuple(notes))


def _parse(path: Path, decimal: str | None) -> Arrays:
    try:
        separator, header, units, rows = _head(path)
        columns, lines = _body(path, header, rows)
    except csv.Error as error:
        raise BadInput(f"{path}: not valid CSV ({error}); look for an unmatched quotation mark") from None
    except UnicodeError:
        raise _not_text(path) from None
    if not lines:
        raise BadInput(f"{path}: no rows below the column names; add some")
    used = [n for n, name in enumerate(header) if name.strip() or columns[n].replace(BETWEEN, "").strip()]
    names, columns = [tidy(header[n]) or f"unnamed {n + 1}" for n in used], [columns[n] for n in used]
    sample = (cell for column in columns[:50] for cell in column.split(BETWEEN, SAMPLE_ROWS)[:SAMPLE_ROWS])
    decimal = decimal or decimal_mark(sample, separator)
    footer = layout.footer_rows(columns)
    for n, column in enumerate(columns):
        columns[n] = column.rsplit(BETWEEN, footer)[0]
    kept, left_out = np.split(np.array(lines), [len(lines) - footer])
    return packed(names, columns, kept, decimal) | {"units": np.array(units), "footer": left_out[:1]}


def _not_text(path: Path) -> BadInput:
    return BadInput(f"{path}: this is not a text file in a known encoding; save it as CSV in UTF-8")


def _lines(path: Path, content: bytes) -> Iterator[str]:
    import chardet

    encoding = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)["encoding"]
    if encoding is None:
        raise _not_text(path)
    text = io.TextIOWrapper(io.BytesIO(content), encoding)
    while line := text.readline(limits.MAX_LINE + 1):
        limits.check(path, "characters or more in a line", len(line), limits.MAX_LINE)
        if BETWEEN in line:
            raise BadInput(f"{path}: this is not a text file, as it holds NUL bytes; save it as CSV in UTF-8")
        yield line


def _head(path: Path) -> tuple[str, list[str], list[int], Iterator[Row]]:
    """The separator, the header, the line of units if any, and the other rows. Sizes are checked first."""
    content = limits.text_bytes(path)
    breaks = content.count(b"\n") or content.count(b"\r")
    lines = _lines(path, content)
    first = list(islice(lines, _SAMPLE_LINES))
    separator = layout.separator_of(first)
    limits.check(path, "cells or more", breaks + content.count(separator.encode()), limits.MAX_CELLS)
    rows = layout.rows_of(chain(first, lines), separator, strict=True)
    sample = list(islice(rows, SAMPLE_ROWS))
    if len(sample) < 2:
        raise BadInput(f"{path}: no data; a table needs a row of column names and rows below it")
    limits.check(path, "columns", max(len(row) for _, row in sample), limits.MAX_COLUMNS)
    place = layout.header_place([row for _, row in sample])
    line, header = sample[place]
    if all(map(is_number, header)) and header != [str(n) for n in range(len(header))]:
        raise BadInput(f"{path}, line {line}: numbers where column names should be; add a row of names")
    limits.check(path, "cells, with the empty ones,", breaks * len(header), limits.MAX_CELLS)
    below = sample[place + 1 :]
    units = [below.pop(0)[0]] if layout.begins_with_units([row for _, row in below]) else []
    return separator, header, units, chain(below, rows)


def _body(path: Path, header: list[str], rows: Iterator[Row]) -> tuple[list[str], list[int]]:
    """Each column's cells, joined, and each row's line. A header that comes again is skipped."""
    width, lines = len(header), []
    blocks = []
    while chunk := list(islice(rows, _ROWS_AT_ONCE)):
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
        if chunk:
            blocks.append(list(map(BETWEEN.join, zip(*(row for _, row in chunk), strict=True))))
    return list(map(BETWEEN.join, zip(*blocks, strict=True))), lines
