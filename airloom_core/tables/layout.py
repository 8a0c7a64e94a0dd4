"""Where the data lies in a file: its separator, its header and its last row.

The sniffers of DuckDB, CleverCSV, pandas and `csv` all take decimal commas for separators in some files, and
none leaves out a total, so a model would learn from the wrong cells without an error.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from airloom_core.tables.numbers import BETWEEN, is_missing, is_number

SAMPLE_ROWS = 200
_FOOTER_ROWS = 10
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)

Row = tuple[int, list[str]]
"""A line number and its cells."""


def rows_of(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Row]:
    """The rows that are not empty."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    return ((reader.line_num, row) for row in reader if any(map(str.strip, row)))


def separator_of(lines: Sequence[str]) -> str:
    """The one that gives most rows one width. A comma loses ties, as it may be a decimal mark."""

    def agreeing(separator: str) -> int:
        try:
            rows = [row for _, row in islice(rows_of(lines, separator), SAMPLE_ROWS)]
        except csv.Error:
            return 0
        width, count = max(Counter(map(len, rows)).items(), key=lambda pair: pair[::-1], default=(0, 0))
        first = next((row for row in rows if len(row) == width), [])
        return count if width > 1 and 2 * count > len(rows) and not all(map(is_number, first)) else 0

    counts = {separator: agreeing(separator) for separator in "\t;|,"}
    if not any(counts.values()):
        return max("\t;,", key="".join(lines[:1]).count)
    counts[","] -= 3 * (counts[";"] > 3)  # a title or a remark has no semicolons
    return max(counts, key=counts.__getitem__)


def header_place(rows: Sequence[list[str]]) -> int:
    """The first row to name most columns, unless it is a comment or a fuller row of names follows it."""
    filled = [sum(1 for cell in row if cell.strip()) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    place = next(place for place, count in enumerate(filled) if 2 * count > usual)
    while place + 2 < len(rows):
        fuller = filled[place] + (not rows[place][0].strip()) < filled[place + 1]
        comment = rows[place][0].startswith("#") and filled[place] != usual
        if not (comment or (fuller and not any(map(is_number, rows[place + 1])))):
            break
        place += 1
    return place


def begins_with_units(rows: Sequence[list[str]]) -> bool:
    """Whether the first row has no number, has words or dashes above numbers, and repeats no text below."""
    first = {n: cell for n, cell in enumerate(rows[0] if rows else []) if cell.strip()}
    if any(is_number(cell) or sum(map(str.isdecimal, cell)) > 1 for cell in first.values()):
        return False
    above_numbers = False
    for n, cell in first.items():
        below = [row[n] for row in rows[1:] if n < len(row)]
        present = [other for other in below if not is_missing(other)]
        if len(present) > 1 and all(map(is_number, present)):
            above_numbers |= cell.strip() == "-" or not is_missing(cell)
        elif cell in below and (present or not is_missing(cell)):
            return False
    return above_numbers


def footer_rows(columns: Sequence[str]) -> int:
    """How many last rows are remarks or totals. A row is data if others begin as it does."""
    tail = list(zip(*(column.rsplit(BETWEEN, _FOOTER_ROWS)[1:] for column in columns), strict=True))
    for count, row in enumerate(reversed(tail)):
        filled = [cell for cell in map(str.strip, row) if cell]
        remark = len(filled) == 1 and not is_number(filled[0]) and (len(row) > 2 or " " in filled[0])
        if not (remark or _TOTAL.fullmatch(filled[0])) or len(row) == 1:
            return count
        if filled[0] in columns[0].split(BETWEEN)[: -count - 1]:
            return count
    return len(tail)
