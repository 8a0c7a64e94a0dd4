"""Tables as text, with a separator between the cells."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from airloom_core.errors import BadInput
from airloom_core.files import limits
from airloom_core.files.cache import Arrays
from airloom_core.tables import layout
from airloom_core.tables.cells import Cells
from airloom_core.tables.layout import SAMPLE_ROWS, Row
from airloom_core.tables.numbers import BETWEEN

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]
_SAMPLE_LINES = 2000
_BLOCK_CHARACTERS = 1 << 16  # the cells of a block stay in the processor's cache
_BLANK_CELL = re.compile(r"\n\s")


def read_text(path: Path, decimal: str | None, header: bool | None, usual_decimal: str | None) -> Arrays:
    try:
        cells, separator = _cells(path, header)
    except csv.Error as error:
        raise BadInput(f"{path}: not valid CSV ({error}); look for an unmatched quotation mark") from None
    except UnicodeError:
        raise _not_text(path, "in a known encoding") from None
    return cells.packed(decimal or cells.decimal_mark(separator) or usual_decimal)


def _not_text(path: Path, why: str) -> BadInput:
    return BadInput(
        f"{path}: this {path.suffix or 'binary'} file is in no format that Airloom reads, and is not a text file "
        f"{why}; save it as CSV in UTF-8"
    )


class _Text:
    """A file's text, a line or a block of lines at a time."""

    def __init__(self, path: Path, content: bytes) -> None:
        import chardet

        examined = 4096 if content.isascii() else len(content) + 1
        found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=examined)
        if found["encoding"] is None:
            raise _not_text(path, "in a known encoding")
        self._path = path
        self._stream = io.TextIOWrapper(io.BytesIO(content), found["encoding"])

    def rewind(self) -> None:
        self._stream.seek(0)

    def __iter__(self) -> Iterator[str]:
        return iter(self.block, "")

    def block(self, characters: int = 0) -> str:
        """Read that many characters, and then on to the end of the line."""
        text = self._stream.read(characters)
        rest = self._stream.readline(limits.MAX_LINE + 1)
        limits.check(self._path, "characters or more in a line", len(rest), limits.MAX_LINE)
        text += rest
        if BETWEEN in text:
            raise _not_text(self._path, "(it holds NUL bytes)")
        return text


def _cells(path: Path, header: bool | None) -> tuple[Cells, str]:
    """The cells and their separator. Sizes are checked before the bulk is read."""
    content = limits.text_bytes(path)
    breaks = content.count(b"\n") or content.count(b"\r")
    text = _Text(path, content)
    separator = layout.separator_of(list(islice(text, _SAMPLE_LINES)), header)
    if separator != " ":
        limits.check(path, "cells or more", breaks + content.count(separator.encode()), limits.MAX_CELLS)
    text.rewind()
    sample = list(islice(layout.rows_of(text, separator, strict=True), SAMPLE_ROWS))
    cells = Cells(path, layout.without_comment_sign(sample) if separator == " " else sample, header)
    limits.check(path, "cells, with the empty ones,", breaks * len(cells.header), limits.MAX_CELLS)
    line = sample[-1][0]
    while block := text.block(_BLOCK_CHARACTERS):
        block = block.removesuffix("\n")
        count = block.count("\n") + 1
        if columns := _regular_columns(block, count, separator, cells.header):
            cells.add_columns(columns, range(line + 1, line + count + 1))
            line += count
        elif rows := _rows(block, count, text, separator, line):
            cells.add_rows(rows)
            line = rows[-1][0]
    return cells, separator


def _regular_columns(block: str, count: int, separator: str, header: list[str]) -> list[str] | None:
    """Each column's cells, joined, if every line is a full row that splitting alone reads rightly.

    `csv` is slower, as it makes a list for every row, and pandas does not keep a number's text.
    """
    if '"' in block or (separator == " " and "\t" in block):
        return None
    marked = f"\n{block}".replace("\n", f"{separator}\n")  # a line's first cell keeps its line break
    if separator != " ":
        marked = marked.replace(f"{separator} ", separator)
    if f"{separator} " in marked:
        return None
    cells = marked.split(separator)
    width = len(header)
    first = "".join(cells[1::width]) + "\n"
    if len(cells) != 1 + count * width or first.count("\n") != count + 1:
        return None
    if _BLANK_CELL.search(first) or f"\n{header[0]}\n" in first:  # an empty row or the header, perhaps
        return None
    return [
        first[1:-1].replace("\n", BETWEEN),
        *(BETWEEN.join(cells[1 + n :: width]) for n in range(1, width)),
    ]


def _rows(block: str, count: int, text: _Text, separator: str, lines_before: int) -> list[Row]:
    """The rows of a block of `count` lines. The last may reach past it, or be the next that is not empty."""
    rows = []
    for line, row in layout.rows_of(chain(io.StringIO(f"{block}\n"), text), separator, strict=True):
        rows.append((lines_before + line, row))
        if line >= count:
            break
    return rows
