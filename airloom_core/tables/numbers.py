"""Numbers as people write them: decimal commas, thousands, currency, units and marks for a missing one."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from unicodedata import normalize

import numpy as np

from airloom_core.arrays import FloatArray

NO_TEXT = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "\\n"})
_NO_NUMBER = NO_TEXT | {"-", "--", "–", "—", ".", "none", "#div/0!", "#value!", "#num!"}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}\s'’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d+)?(?:\s?%)?"
    )
    for mark, group in (".,", ",.")
}
_NOT_PART = {mark: re.compile(rf"[^\deE+\-{mark}]") for mark in ".,"}
_SIGNS = str.maketrans("−", "-", "$€£¥₹")
_ACCOUNTED = re.compile(r"\((.*)\)|(.*\d)-")
_WITH_UNIT = re.compile(r"([+-]?[\d.,]+)(\s*[^\d\s.,%+-][^\d\s]{0,11})")
_INFINITY = re.compile(r"([+-]?)(?:inf|infinity|∞)", re.IGNORECASE)
_PIECE_CHARACTERS = 1 << 16
_NOT_PLAIN = {".": "\n", ",": "\n.", None: "\n.,"}

BETWEEN = "\0"
"""Joins a column's cells into one string, which takes a sixth of the memory of a list."""


class MarkInDoubt(Exception):
    """Holds a cell, such as 1,234, that nothing in its file settles."""


def pieces(column: str) -> Iterator[str]:
    """A long column in parts of whole cells, so that the cells need not all be objects at once."""
    start = 0
    while (end := column.find(BETWEEN, start + _PIECE_CHARACTERS, -1)) >= 0:
        yield column[start:end]
        start = end + 1
    yield column[start:]


def cells_of(column: str) -> Iterator[str]:
    return chain.from_iterable(piece.split(BETWEEN) for piece in pieces(column))


def parse_column(column: str, decimal: str | None) -> FloatArray:
    """NaN stands for a missing number, and infinity for text that is no finite number."""
    if column.strip() and not any(sign in column for sign in _NOT_PLAIN[decimal]):
        with suppress(ValueError):
            return np.concatenate([_plain_numbers(piece, decimal) for piece in pieces(column)])
    bare = {cell: _bare(cell) for cell in dict.fromkeys(cells_of(column))}
    present = _without_unit({cell: text for cell, text in bare.items() if text.casefold() not in _NO_NUMBER})
    mark = _evident_mark(present.values()) or decimal
    if not mark:
        for text in present.values():
            if _number(text, ",") != _number(text, "."):
                raise MarkInDoubt(text)
    known = dict.fromkeys(bare, np.nan) | {cell: _number(text, mark or ".") for cell, text in present.items()}
    return np.fromiter(map(known.__getitem__, cells_of(column)), np.float64)


def decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """The mark of a file with these cells, or None if it may be either."""
    distinct = set(cells)
    if separator != ";" and not any("," in cell for cell in distinct):
        return "."
    seen = list(map(_bare, distinct))
    doubt = separator == ";" or (separator != "," and any("," in cell for cell in filter(is_number, seen)))
    return _evident_mark(seen) or (None if doubt else ".")


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(_bare(cell)) for pattern in _NUMBER.values())


def is_missing(cell: str) -> bool:
    return _bare(cell).casefold() in _NO_NUMBER


def infinity(cell: str) -> float:
    """The infinity that a cell spells, with its sign, or else 0."""
    match = _INFINITY.fullmatch(_bare(cell))
    return float(f"{match[1]}inf") if match else 0.0


def unit_of(cell: str) -> str:
    """What follows the number in a cell such as `20 ms`."""
    match = _WITH_UNIT.fullmatch(_bare(cell))
    return match[2].strip() if match else ""


def _plain_numbers(piece: str, decimal: str | None) -> FloatArray:
    with suppress(ValueError):
        return _floats(piece, decimal)
    filled = ("nan" if cell.lower() in _NO_NUMBER else cell for cell in piece.split(BETWEEN))
    return _floats(BETWEEN.join(filled), decimal)


def _floats(column: str, decimal: str | None) -> FloatArray:
    plain = column.replace(",", ".") if decimal == "," else column
    return np.loadtxt([plain], delimiter=BETWEEN, comments=None, ndmin=1)


def _bare(cell: str) -> str:
    """The text without its currency. An accountant's minus, as in (5) or 5-, becomes a leading one."""
    cell = normalize("NFKC", cell).translate(_SIGNS).strip()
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


def _evident_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark shown by most of the cells that can be read in one way only."""
    votes = sum(bool(_NUMBER["."].fullmatch(c)) - bool(_NUMBER[","].fullmatch(c)) for c in cells)
    return None if votes == 0 else "." if votes > 0 else ","
