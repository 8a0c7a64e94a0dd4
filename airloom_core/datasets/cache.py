"""Arrays that are slow to parse, kept in the user's cache folder and mapped by every node."""

import shutil
from collections.abc import Callable, Sequence
from hashlib import blake2b
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from airloom_core.arrays import Array

_FORMAT = 1
Arrays = dict[str, Array]


def _digest(value: object) -> str:
    return blake2b(repr(value).encode(), digest_size=12).hexdigest()


def _mapped(folder: Path) -> Arrays | None:
    try:
        names = (folder / "complete").read_text().split()
        return {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in names} or None
    except (OSError, ValueError, EOFError):
        return None


def cached(kind: str, sources: Sequence[Path], parse: Callable[[], Arrays]) -> Arrays:
    """What `parse` gives, parsed again only when a source changes, or if the cache cannot be written."""
    stats = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for s in map(Path.stat, sources)]
    if sum(stat[0] for stat in stats) < 1 << 20:
        return parse()
    home = user_cache_path("airloom") / "parsed" / _digest((kind, [path.resolve() for path in sources]))
    folder = home / _digest((_FORMAT, stats))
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
            folder.mkdir(parents=True)
            for name, array in arrays.items():
                np.save(folder / f"{name}.npy", array, allow_pickle=False)
            (folder / "almost").write_text(" ".join(arrays))
            (folder / "almost").replace(folder / "complete")
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
    return _mapped(folder) or arrays or parse()
