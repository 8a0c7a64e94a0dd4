"""The files of a scenario that other machines need, and their way there through Ray's object store."""

import functools
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import ray
import xxhash
from platformdirs import user_cache_path

from airloom_core.datasets import idx, images, leaf
from airloom_core.files.hashing import hash_file
from airloom_core.formats.folder import RunFolder
from airloom_core.own_code import COPY
from airloom_core.scenario.section import Section

NAMED_DATA = "AIRLOOM_DATA"
Packed = list[Any]
"""References to objects of about 16 MB. Each is a list of relative paths, with the next bytes of that file."""

_BLOCK_BYTES = 16 << 20
_KEEP_COPIES_S = 30 * 24 * 3600


class Bundle(NamedTuple):
    """Files that travel together. In a copy of `base`, `key` is to lead to `target`."""

    key: str
    """A dotted key of the scenario, or `NAMED_DATA`."""
    base: Path
    target: str
    files: list[Path]

    def digest(self) -> str:
        stats = {path: path.stat() for path in self.files}
        parts = [
            (str(path.relative_to(self.base)), _digest(path, it.st_ctime_ns)) for path, it in stats.items()
        ]
        return xxhash.xxh3_128_hexdigest(ascii(parts).encode())


def bundles(run: RunFolder, named_data: Path) -> Iterator[Bundle]:
    """Only what a node would read: the folders that these files lie in may hold anything else."""
    scenario = run.scenario()
    for table, section in scenario:
        for name, path in section if isinstance(section, Section) else ():
            if isinstance(path, Path) and path.exists():
                yield Bundle(
                    f"{table}.{name}", path.parent, path.name, _data_files(path, scenario.data.label_path)
                )
    if scenario.data.name and (folder := named_data / scenario.data.name).is_dir():
        files = (
            _data_files(folder, None)
            or sorted(folder.glob("*/*batch*.bin"))
            or sorted(folder.glob("*.tar.*"))
        )
        yield Bundle(NAMED_DATA, folder.parent, "", files)
    if (code := run.path / COPY).is_dir():
        yield Bundle("code_dir", code, "", sorted(code.rglob("*.py")))


def _data_files(path: Path, label_path: Path | None) -> list[Path]:
    if not path.is_dir():
        return [path, idx.labels_beside(path)] if "-ubyte" in path.name.lower() and not label_path else [path]
    arrays = [idx.find(path, part, what) for part in ("train", "test") for what in ("images", "labels")]
    train, test = leaf.find(path)
    return [file for file in arrays if file] or train + test or images.files_in(path)


def _blocks(path: Path) -> Iterator[bytes]:
    """At least one, so that an empty file travels too."""
    with path.open("rb") as file:
        yield file.read(_BLOCK_BYTES)
        yield from iter(lambda: file.read(_BLOCK_BYTES), b"")


@functools.lru_cache(maxsize=1 << 17)
def _digest(path: Path, changed_ns: int) -> str:
    """`changed_ns` is part of the cache's key, so that a file is hashed again once it has changed."""
    return hash_file(path, xxhash.xxh3_128()).hexdigest()


def pack(base: Path, files: Iterable[Path] | None = None) -> Packed:
    """Put files in the object store; by default, those of the run folder `base`."""
    packed = []
    blocks = []
    size = 0
    for path in filter(Path.is_file, base.glob("[!.]*")) if files is None else files:
        for block in _blocks(path):
            blocks.append((str(path.relative_to(base)), block))
            if (size := size + len(block)) >= _BLOCK_BYTES:
                packed.append(ray.put(blocks))
                blocks = []
                size = 0
    return [*packed, ray.put(blocks)]


def unpack(packed: Packed, folder: Path) -> None:
    for name, block in chain.from_iterable(map(ray.get, packed)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("ab") as file:
            file.write(block)


def find_copy(digest: str) -> Path | None:
    with suppress(FileNotFoundError):
        os.utime(copy := user_cache_path("airloom") / "shipped" / digest)
        return copy
    return None


def make_copy(packed: Packed, digest: str | None = None) -> Path:
    """Unpack into a new private folder, named `digest` once it is whole, and delete copies that are long unused."""
    (copies := user_cache_path("airloom") / "shipped").mkdir(mode=0o700, parents=True, exist_ok=True)
    for copy in copies.iterdir():
        with suppress(OSError):
            if copy.stat().st_mtime < time.time() - _KEEP_COPIES_S:
                shutil.rmtree(copy)
    unpack(packed, draft := Path(tempfile.mkdtemp(prefix="draft-", dir=copies)))
    if digest is None:
        return draft
    os.sync()  # once, as a folder of images has too many files to flush one by one
    with suppress(OSError):  # another launcher, or a machine with the same home, was quicker
        draft.rename(copies / digest)
    shutil.rmtree(draft, ignore_errors=True)
    return copies / digest
