"""The sizes past which data is refused, and reading files within them."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from airloom_core.errors import BadInput

MAX_TEXT_BYTES = 1 << 30
"""One CSV or JSON file, unpacked."""
MAX_ARRAY_BYTES = 4 << 30
"""The arrays of an IDX or `.npz` file, unpacked, and the features of any data set."""
MAX_EXPANSION = 500
"""How many times its size a gzipped text file may unpack to, past the first `_ALWAYS_UNPACKED` bytes."""
_ALWAYS_UNPACKED = 16 << 20
MAX_LINE = 8_000_000
MAX_CELLS = 100_000_000
MAX_COLUMNS = 50_000
MAX_FEATURES = 1_000_000
MAX_CLASSES = 10_000


def check(where: object, what: str, amount: int, limit: int, fix: str = "use a part of the data") -> None:
    if amount > limit:
        raise BadInput(f"{where}: {amount:,} {what} are past the limit of {limit:,}; {fix}")


@contextmanager
def opened(path: Path) -> Iterator[BufferedIOBase]:
    """The bytes of a file, gzipped or not. A failure to read them becomes `BadInput`."""
    if not path.is_file():
        raise BadInput(f"{path}: no such file; check the path")
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise BadInput(f"{path}: the gzip data is truncated or damaged ({error}); get it again") from None
    except OSError as error:
        raise BadInput(f"{path}: cannot be read ({error.strerror}); check its permissions") from None


def text_bytes(path: Path) -> bytes:
    """The whole of a text file, unpacked."""
    with opened(path) as file:
        size = path.stat().st_size
        # A small file may unpack to a huge one, so its size is measured before anything is kept in memory.
        if isinstance(file, gzip.GzipFile):
            most = max(MAX_EXPANSION * size, _ALWAYS_UNPACKED)
            size = file.seek(min(most, MAX_TEXT_BYTES) + 1)
            check(path, "unpacked bytes or more", size, most, "if the file is sound, unpack it first")
            file.seek(0)
        check(path, "bytes or more", size, MAX_TEXT_BYTES)
        return file.read()
