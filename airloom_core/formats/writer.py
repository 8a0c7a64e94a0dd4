"""The one writer of a run's tables."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TypedDict

from xxhash import xxh3_64_hexdigest

from airloom_core.errors import RunFailed
from airloom_core.formats.cells import from_line, plain_lines, to_lines
from airloom_core.formats.folder import replacing

_TAIL_BYTES = 4096


class Mark(TypedDict):
    """Where a table ended at a checkpoint. It can still be found after the table has gained columns."""

    columns: list[str]
    size: int
    """The size in bytes, with those columns alone."""
    tail: str
    """A hash of the last bytes, which any edit that moves them changes, such as a spreadsheet's."""


def find(path: Path, mark: Mark) -> int | None:
    """The offset of `mark` in the file as it is now, or None if the rows before it have changed."""
    try:
        with path.open("rb") as file:
            header = from_line(file.readline())
            if header == mark["columns"]:
                return mark["size"] if _tail(file, mark["size"]) == mark["tail"] else None
            places = [header.index(column) for column in mark["columns"]]
            file.seek(0)
            size = 0
            tail = b""
            while size < mark["size"]:
                cells = from_line(file.readline())
                line = to_lines([[cells[place] for place in places]])
                size = size + len(line)
                tail = (tail + line)[-_TAIL_BYTES:]
            return file.tell() if xxh3_64_hexdigest(tail) == mark["tail"] else None
    except (FileNotFoundError, ValueError, IndexError):
        return None


def _tail(file: BinaryIO, size: int) -> str:
    count = min(size, _TAIL_BYTES)
    return xxh3_64_hexdigest(os.pread(file.fileno(), count, size - count))


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    """Up to a torn write, which leaves half a line or zeros."""
    for line in file:
        if not line.endswith(b"\n") or b"\0" in line:
            return
        yield line


class TableWriter:
    """A CSV file that grows by whole batches of rows or not at all, and gains columns in one atomic step."""

    def __init__(self, path: Path, columns: Sequence[str], mark: Mark | None, replays: bool) -> None:
        """Go on from `mark`, or from the first row.

        If the run `replays`, the rows after that stay, and each appended row must equal the one in its place.
        Otherwise they are dropped.
        """
        self._path = path
        self._fixed = list(columns)
        self._file = path.open("a+b", buffering=0)
        with path.open("rb") as file:
            header = next(_whole_lines(file), b"") if mark or replays else b""
            position = find(path, mark) if mark else len(header)
            if position is None:
                self._file.close()
                raise RunFailed(f"{path} has changed since the run's checkpoint")
            file.seek(position)
            self._position = position
            self._end = position + (sum(map(len, _whole_lines(file))) if replays and header else 0)
        self._file.truncate(self._end)
        self.columns = from_line(header)
        if not header:
            self.columns = self._fixed
            self._write(to_lines([columns]))
        self._rewrite([*columns, *(column for column in self.columns if column not in columns)])

    def add_columns(self, names: Sequence[str]) -> None:
        """Earlier rows are empty in the new ones."""
        self._rewrite([*self.columns, *(name for name in names if name not in self.columns)])

    def append(self, rows: Sequence[Sequence[Any]]) -> None:
        """Each row has a cell for each of `columns`."""
        self._append(to_lines(rows))

    def append_plain(self, rows: Sequence[Sequence[Any]]) -> None:
        """For rows that hold no text of a user's."""
        self._append(plain_lines(rows))

    def _append(self, data: bytes) -> None:
        self._write(self._replay(data) if self._position < self._end else data)

    def check_replayed(self) -> None:
        """At the run's end: no recorded row may be left over."""
        if self._position < self._end:
            raise self._differs("the run ended before the last recorded row")

    def sync(self) -> Mark:
        os.fsync(self._file.fileno())
        return Mark(columns=self.columns, size=self._position, tail=_tail(self._file, self._position))

    def close(self) -> None:
        self._file.close()

    def _write(self, data: bytes) -> None:
        written = 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError as error:
            self._file.truncate(self._end)
            error.filename = self._file.name
            raise
        self._position += written
        self._end += written

    def _replay(self, data: bytes) -> bytes:
        """Step over the recorded rows that `data` repeats, and give the rest of it."""
        lines = data.splitlines(keepends=True)
        with self._path.open("rb") as file:
            file.seek(self._position)
            repeated = 0
            for line, recorded in zip(lines, file, strict=False):
                if line != recorded:
                    self._compare(from_line(recorded), from_line(line))
                self._position += len(recorded)
                repeated += 1
        return b"".join(lines[repeated:])

    def _compare(self, recorded: list[str], replayed: list[str]) -> None:
        """Columns named at run time are left out, as a user may log a duration."""
        for column, then, now in zip(self._fixed, recorded, replayed, strict=False):
            if then != now and "wall_time" not in column:
                raise self._differs(
                    f"in the row with {self._fixed[0]} {recorded[0]}, "
                    f"{column} was {then or 'empty'} and is now {now or 'empty'}"
                )

    def _differs(self, how: str) -> RunFailed:
        return RunFailed(
            f"the replay from the checkpoint differs from what {self._path.name} has recorded: {how}. "
            "Some code remembers or reads what no checkpoint holds, such as a global or an attribute on a "
            "device's host, a file, the clock or an unseeded generator. Keep a device's memory in local.state, "
            "and a policy's in its attributes. The records are unchanged; to run again from the start, delete "
            "checkpoint.npz and resume"
        )

    def _rewrite(self, columns: list[str]) -> None:
        if columns == self.columns:
            return
        places = [self.columns.index(column) if column in self.columns else None for column in columns]
        with self._path.open("rb") as old, replacing(self._path) as new:
            read = len(old.readline())
            position = size = new.write(to_lines([columns]))
            for line in old:
                cells = from_line(line)
                size += new.write(to_lines([["" if place is None else cells[place] for place in places]]))
                read += len(line)
                if read <= self._position:
                    position = size
        self._file.close()
        self._file = self._path.open("a+b", buffering=0)
        self.columns, self._position, self._end = columns, position, size
