"""The files that the user's code read in a cell's run. The cell is out of date once any of them has changed."""

import functools
import hashlib
import json
from pathlib import Path
from stat import S_ISDIR, S_ISREG

import xxhash

from airloom_core.files.hashing import hash_file

_RECORD = "opened.jsonl"
"""In the run folder: a line for each path, with the digest that it had when it was read."""


def record_opened(run_folder: Path, path: str) -> None:
    with (run_folder / _RECORD).open("a") as record:
        record.write(json.dumps([path, _digest(Path(path))]) + "\n")


def opened_files_changed(run_folder: Path) -> bool:
    try:
        lines = (run_folder / _RECORD).read_bytes().splitlines()
        return any(_digest(Path(path)) != digest for path, digest in map(json.loads, lines))
    except FileNotFoundError:
        return False
    except (ValueError, TypeError):  # a damaged record proves nothing
        return True


def _digest(path: Path) -> str | None:
    """Of a file's contents, or of the names in a folder. None if there is nothing to read."""
    try:
        stat = path.stat()
        if S_ISDIR(stat.st_mode):
            names = sorted({item.name for item in path.iterdir()} - {"__pycache__"})
            return xxhash.xxh3_128_hexdigest(json.dumps(names).encode())
        if S_ISREG(stat.st_mode):
            return _file_digest(path, (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    except (OSError, ValueError):
        pass
    return None


@functools.lru_cache(1 << 16)
def _file_digest(path: Path, stamp: tuple[int, int, int]) -> str:
    """`stamp` makes the cache forget a file that has been written to."""
    return hash_file(path, hashlib.sha256()).hexdigest()
