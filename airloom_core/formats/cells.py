"""How the cells of a run's tables are spelled. A row is always one line."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic_core import to_json

_TEXT_MARK = "'"


def to_lines(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def plain_lines(rows: Sequence[Sequence[Any]]) -> bytes:
    """A faster `to_lines`, for rows of numbers and of Airloom's own words. NaN and infinity give empty cells."""
    if not rows:
        return b""
    text = to_json(rows, inf_nan_mode="null")[2:-2] + b"\n"
    return text.replace(b"],[", b"\n").replace(b"null", b"").translate(None, b'"')


def from_line(line: bytes) -> list[str]:
    try:
        return next(csv.reader([line.decode("utf-8-sig", "replace")]), [])
    except csv.Error:
        return []


def as_text(text: str) -> str:
    """A user's text as a cell that no spreadsheet or reader takes for a formula, a number or a truth value."""
    text = text if text.isprintable() else repr(text)[1:-1]
    plain = text[:1].isalpha() and text.strip().lower() not in ("nan", "inf", "infinity", "true", "false")
    return text if plain else _TEXT_MARK + text


def from_text(cell: str) -> str:
    return cell.removeprefix(_TEXT_MARK)
