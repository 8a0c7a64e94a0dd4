"""Where the data lies in a file: its separator, its header and its last row.

The sniffers of DuckDB, CleverCSV, pandas and `csv` all take decimal commas for separators in some files, and
none leaves out a total, so a model would learn from the wrong cells without an error.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from airloom_core.errors import BadInput
from airloom_core.tables.numbers import BETWEEN, infinity, is_missing, is_number

SAMPLE_ROWS = 200
_FOOTER_ROWS = 10
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_STARTS_AS_NUMBER = re.compile(r"\s*[+-]?\d")

Row = tuple[int, list[str]]
"""A line number and its cells."""


class HeaderInDoubt(BadInput):
    """The first row may be data. A caller that has a key for this adds it to the message."""


def rows_of(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[Row]:
    """The rows that are not empty. A space as the separator stands for any run of spaces and tabs."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    return ((reader.line_num, row) for row in reader if any(map(str.strip, row)))


def separator_of(lines: Sequence[str], header: bool | None) -> str:
    """The one that gives most rows one width. A comma loses ties, as it may be a decimal mark.

    Spaces are common inside cells, so they separate only where no other separator finds column names.
    """

    def agreeing(separator: str) -> list[list[str]]:
        try:
            sample = list(islice(rows_of(lines, separator), SAMPLE_ROWS))
        except csv.Error:
            return []
        rows = [row for _, row in (without_comment_sign(sample) if separator == " " else sample)]
        width, count = max(Counter(map(len, rows)).items(), key=lambda pair: pair[::-1], default=(0, 0))
        return [row for row in rows if len(row) == width] if width > 1 and 2 * count > len(rows) else []

    found = {separator: agreeing(separator) for separator in "\t;|,"}
    counts = {
        separator: len(rows) if rows and (header is False or not all(map(is_number, rows[0]))) else 0
        for separator, rows in found.items()
    }
    if any(counts.values()):
        counts[","] -= 3 * (counts[";"] > 3)  # a title or a remark has no semicolons
        best = max(counts, key=counts.__getitem__)
    else:
        best = max("\t;,|", key="".join(lines[:1]).count)
    if found[best] and not any(map(is_number, found[best][0])):
        return best
    spaced = agreeing(" ")
    unsplit = any(re.search("[,;|]", cell) and not is_number(cell) for row in spaced[1:] for cell in row)
    return " " if len(spaced) > len(found[best]) and not unsplit else best


def _is_comment(row: list[str]) -> bool:
    """A spreadsheet's error, such as #N/A, is a cell."""
    return row[0].startswith(("#", "%")) and not is_missing(row[0])


def without_comment_sign(rows: list[Row]) -> list[Row]:
    """NumPy and ns-3 write `# ` or `% ` before the names, which between spaces would be one more name."""
    data = next((place for place, (_, row) in enumerate(rows) if not _is_comment(row)), 0)
    if not data:
        return rows
    (line, last), first = rows[data - 1], rows[data][1]
    names = [name for name in (last[0].lstrip("#%"), *last[1:]) if name]
    holds_names = len(names) == len(first) and any(map(is_number, first))
    return [(line, names)] * holds_names + rows[data:]


def looks_like_data(header: list[str], below: Sequence[list[str]]) -> bool:
    """Whether the supposed names are like the cells below them, and none is a word above numbers."""
    numbers = []
    dated = 0
    recurring = 0
    for n, name in enumerate(header):
        cells = [row[n] for row in below if n < len(row) and row != header and not is_missing(row[n])]
        if is_number(name):
            numbers.append(name.strip())
        elif cells and not is_missing(name) and not infinity(name):
            if name in cells:
                recurring += 1
            elif 2 * sum(map(is_number, cells)) > len(cells):
                return False
            elif all(map(_STARTS_AS_NUMBER.match, cells)):
                if not _STARTS_AS_NUMBER.match(name):
                    return False
                dated += 1
    if len(numbers) > 1 and numbers == [str(n) for n in range(len(numbers))]:  # as pandas names columns
        return bool(dated or recurring or header in below)
    return bool(numbers or dated or 2 * recurring > len(header))


def data_place(rows: Sequence[list[str]]) -> int:
    """Where there is no header: the first row that is neither a comment nor a title."""
    width = sorted(map(len, rows))[len(rows) // 2]

    def is_data(row: list[str]) -> bool:
        if _is_comment(row):
            return False
        return any(map(is_number, row)) or 2 * sum(1 for cell in row if cell.strip()) > width

    return next((place for place, row in enumerate(rows) if is_data(row)), 0)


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
        above = columns[0].rsplit(BETWEEN, count + 1)[0]
        if f"{BETWEEN}{filled[0]}{BETWEEN}" in f"{BETWEEN}{above}{BETWEEN}":
            return count
    return len(tail)
