"""Arrays that are slow to parse, kept in the user's cache folder and mapped by every node."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
from platformdirs import user_cache_path

from airloom_core.arrays import Array

_SMALL_BYTES = 1 << 20
Arrays = dict[str, Array]


def _digest(value: object) -> str:
    return blake2b(repr(value).encode(), digest_size=12).hexdigest()


def _readers() -> list[bytes]:
    """The code that parses, so that another version of it never uses this one's arrays."""
    core = Path(__file__).parent.parent
    return [
        path.read_bytes() for part in ("datasets", "tables") for path in sorted(core.glob(f"{part}/*.py"))
    ]


def scratch_file(beside: Path) -> IO[bytes]:
    """A temporary file on disk: in the cache folder or else `beside` a file, as /tmp may be memory."""
    folder = user_cache_path("airloom")
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        return TemporaryFile(dir=folder)
    return TemporaryFile(dir=beside.parent)


def _mapped(folder: Path) -> Arrays | None:
    try:
        names = (folder / "complete").read_text().split()
        return {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in names} or None
    except (OSError, ValueError, EOFError):
        return None


def _store(folder: Path, arrays: Arrays) -> None:
    """The mark of completeness comes last, when the arrays are on the disk."""
    folder.mkdir()
    for name, array in arrays.items():
        with (folder / f"{name}.npy").open("wb") as file:
            np.save(file, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
    (folder / "almost").write_text(" ".join(arrays))
    (folder / "almost").replace(folder / "complete")


def _forget_deleted(root: Path) -> None:
    """A copy does not outlast its source for long."""
    for link in root.glob("*/source"):
        with suppress(OSError):
            if not Path(os.fsdecode(link.read_bytes())).exists():
                shutil.rmtree(link.parent)


def cached(kind: str, sources: Sequence[Path], parse: Callable[[], Arrays]) -> Arrays:
    """What `parse` gives, parsed again only when a source changes, or if the cache cannot be written."""
    found = map(Path.stat, filter(os.path.isfile, sources))
    stats = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for s in found]
    if sum(stat[0] for stat in stats) < _SMALL_BYTES:
        return parse()
    home = user_cache_path("airloom") / "parsed" / _digest((kind, [path.resolve() for path in sources]))
    folder = home / _digest((_readers(), stats))
    if arrays := _mapped(folder):
        return arrays
    from filelock import FileLock

    try:
        home.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(home.with_suffix(".lock")):
            if arrays := _mapped(folder):
                return arrays
            shutil.rmtree(home, ignore_errors=True)
            arrays = parse()
            _forget_deleted(home.parent)
            home.mkdir()
            (home / "source").write_bytes(bytes(sources[0].resolve()))
            _store(folder, arrays)
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
    return _mapped(folder) or arrays or parse()
