"""Reading a run's CSV files in batches, without pandas, while they may still be growing."""

import io
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from airloom_core.arrays import Array
from airloom_core.errors import BadInput

NUMBER, WORD = "f8", "S10"
_BATCH_BYTES = 4 << 20


class Tail:
    """Gives the whole rows that a file has gained since the last call."""

    def __init__(self, path: Path, columns: Mapping[str, str]) -> None:
        """`columns` gives each wanted one's NumPy type. An empty NUMBER is NaN."""
        self._path, self._columns, self._offset = path, columns, 0
        self.dtype = np.dtype(list(columns.items()))

    def batches(self) -> Iterator[Array]:
        """Rows that a rollback removes are not taken back: the replay writes the same ones again."""
        try:
            with self._path.open("rb") as file:
                header = file.readline(_BATCH_BYTES)
                if not header.endswith(b"\n"):
                    return
                places = self._places(header)
                self._offset = max(self._offset, len(header))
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
        except FileNotFoundError:
            return
        except OSError as error:
            raise BadInput(f"cannot read {self._path}: {error.strerror}") from None

    def _places(self, header: bytes) -> list[int]:
        names = [name.strip('"') for name in header.decode("utf-8-sig", "replace").strip().split(",")]
        for column in self._columns:
            if column not in names:
                raise self.damaged(f"it has no column {column}")
        return [names.index(column) for column in self._columns]

    def _parse(self, text: bytes, places: list[int]) -> Array:
        if NUMBER in self._columns.values():
            text = text.replace(b"\r", b"").replace(b",,", b",nan,").replace(b",,", b",nan,")
            text = text.replace(b",\n", b",nan\n")
        try:
            lines = io.StringIO(text.decode(), newline=None)
            return np.loadtxt(lines, self.dtype, None, ",", usecols=places, ndmin=1, quotechar='"')
        except ValueError as error:
            raise self.damaged(str(error).partition(" at row")[0][:200]) from None

    def damaged(self, cause: str) -> BadInput:
        return BadInput(
            f"{self._path} is not as its run wrote it: {cause}; restore it, or run the scenario anew"
        )
