"""The one reader of a run's tables, of any format, while they may still be growing.

A column that was added after a folder's format reads as empty, and a table that it lacks has no rows.
"""

import io
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import numpy as np

from airloom_core.arrays import Array
from airloom_core.errors import BadInput
from airloom_core.formats.cells import from_line, from_text
from airloom_core.formats.migrations import FIRST_COLUMNS
from airloom_core.formats.records import ROUND_COLUMNS, RoundRow, Transmission

if TYPE_CHECKING:
    from pandas import DataFrame

NUMBER, WORD = "f8", "S10"
_BATCH_BYTES = 4 << 20
_ROUND_TYPES = {
    column.name: (get_args(column.type) or (column.type,))[0]
    for column in fields(RoundRow)
    if column.name in ROUND_COLUMNS
}
_PRESENT_COLUMNS: dict[str, Sequence[str]] = {"rounds": ROUND_COLUMNS, "transmissions": Transmission._fields}


class Tail:
    """Gives the whole rows that a file has gained since the last call, in batches and without pandas."""

    def __init__(self, path: Path, columns: Mapping[str, str]) -> None:
        """`columns` gives each wanted one's NumPy type. An empty NUMBER is NaN."""
        self._path = path
        self._columns = columns
        self._offset = 0
        self._header = b""
        self._lines = 0
        self.dtype = np.dtype(list(columns.items()))

    def batches(self) -> Iterator[Array]:
        """Rows that a rollback removes are not taken back: the replay writes the same ones again."""
        try:
            with self._path.open("rb") as file:
                header = file.readline(_BATCH_BYTES)
                if not header.endswith(b"\n"):
                    return
                places = self._places(header)
                if header != self._header:  # the table is new, or has gained a column
                    for _ in range(self._lines):
                        file.readline()
                    self._header = header
                    self._offset = file.tell()
                size = os.fstat(file.fileno()).st_size
                while self._offset < size:
                    file.seek(self._offset)
                    text = file.read(_BATCH_BYTES)
                    text = text[: text.rfind(b"\n") + 1]
                    if not text:
                        return
                    if not text.isspace():
                        yield self._parse(text, places)
                    self._offset += len(text)
                    self._lines += text.count(b"\n")
        except FileNotFoundError:
            return
        except OSError as error:
            raise BadInput(f"cannot read {self._path}: {error.strerror}") from None

    def _places(self, header: bytes) -> dict[str, int]:
        names = from_line(header)
        for column in self._columns:
            if column not in names and column in FIRST_COLUMNS.get(self._path.stem, ()):
                raise self.damaged(f"it has no column {column}")
        return {column: names.index(column) for column in self._columns if column in names}

    def _parse(self, text: bytes, places: dict[str, int]) -> Array:
        if NUMBER in self._columns.values():
            text = text.replace(b"\r", b"").replace(b",,", b",nan,").replace(b",,", b",nan,")
            text = text.replace(b",\n", b",nan\n")
        present = np.dtype([(column, self._columns[column]) for column in places])
        try:
            lines = io.StringIO(text.decode(), newline=None)
            found = np.loadtxt(lines, present, None, ",", usecols=[*places.values()], ndmin=1, quotechar='"')
        except ValueError as error:
            raise self.damaged(str(error).partition(" at row")[0][:200]) from None
        if present == self.dtype:
            return found
        rows = np.zeros(len(found), self.dtype)
        for column, kind in self._columns.items():
            if column in places or kind == NUMBER:
                rows[column] = found[column] if column in places else np.nan
        return rows

    def damaged(self, cause: str) -> BadInput:
        return BadInput(
            f"{self._path} is not as its run wrote it: {cause}; restore it, or run the scenario anew"
        )


def rounds_of(folder: Path) -> Tail:
    """The fixed columns of rounds.csv."""
    columns = {column: WORD if kind is str else NUMBER for column, kind in _ROUND_TYPES.items()}
    return Tail(folder / "rounds.csv", columns)


def logged_names(folder: Path) -> list[str]:
    """The further columns of rounds.csv, as its header spells them."""
    with (folder / "rounds.csv").open("rb") as file:
        return [name for name in from_line(file.readline(_BATCH_BYTES)) if name not in ROUND_COLUMNS]


def latest(rounds: Array, before: RoundRow) -> RoundRow:
    """The last number that each column has in `rounds`, or else that of `before`."""
    row = replace(before)
    for column, kind in _ROUND_TYPES.items():
        if kind is not str and (known := rounds[column][np.isfinite(rounds[column])]).size:
            setattr(row, column, kind(known[-1]))
    return row


def count_senders(folder: Path, devices: int) -> int:
    """How many of the run's devices ever delivered anything."""
    senders: set[int] = set()
    for rows in Tail(folder / "transmissions.csv", {"device": "i8", "status": WORD}).batches():
        senders.update(np.unique(rows["device"][rows["status"] == b"delivered"]).tolist())
        if len(senders) >= devices:
            break
    return len(senders)


def read_frame(folder: Path, name: str) -> "DataFrame":
    """A whole table, with every number exactly as it was recorded, and users' text as they gave it."""
    import pandas

    path = folder / f"{name}.csv"
    words = dict.fromkeys(("status", "payload", "route"), "category")
    # From version 3.1, pandas reads numbers exactly by default, and deprecates `float_precision`.
    is_exact = tuple(map(int, pandas.__version__.split(".")[:2])) >= (3, 1)
    try:
        table = pandas.read_csv(
            path,
            dtype=words | {"model_sha256": "str"},
            keep_default_na=False,
            na_values=["", "nan"],
            low_memory=name != "rounds",  # a logged column's type must not be guessed from a part of it
            **({} if is_exact else {"float_precision": "round_trip"}),
        )
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read {path}: {error}") from None
    for column in table.columns.difference(list(words)):
        if pandas.api.types.is_string_dtype(table[column].dtype):
            table[column] = table[column].map(lambda cell: from_text(cell) if isinstance(cell, str) else cell)
    columns = list(dict.fromkeys([*_PRESENT_COLUMNS.get(name, ()), *table.columns]))
    return table.reindex(columns=columns).rename(columns=from_text)
