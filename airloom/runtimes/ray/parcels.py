"""The files of a scenario that other machines need: its data, traces and code."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import xxhash

from airloom_core.datasets import idx, leaf
from airloom_core.formats.folder import RunFolder
from airloom_core.own_code import COPY
from airloom_core.scenario.section import Section

NAMED_DATA = "AIRLOOM_DATA"
BLOCK_BYTES = 16 << 20


@dataclass(frozen=True)
class Parcel:
    """Files that travel together. In a copy of `base`, `key` is to lead to `target`."""

    key: str
    """A dotted key of the scenario, or `NAMED_DATA`."""
    base: Path
    target: str
    files: list[Path]

    def digest(self) -> str:
        stats = map(Path.stat, self.files)
        stamps = tuple((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats)
        return _digest(self.base, tuple(self.files), stamps)


def blocks(path: Path) -> Iterator[bytes]:
    """At least one, so that an empty file travels too."""
    with path.open("rb") as file:
        yield file.read(BLOCK_BYTES)
        yield from iter(lambda: file.read(BLOCK_BYTES), b"")


@functools.lru_cache(maxsize=64)
def _digest(base: Path, files: tuple[Path, ...], stamps: tuple[tuple[int, ...], ...]) -> str:
    digest = xxhash.xxh3_128()
    for path, (size, *_) in zip(files, stamps, strict=True):
        digest.update(ascii((str(path.relative_to(base)), size)).encode())
        for block in blocks(path):
            digest.update(block)
    return digest.hexdigest()


def parcels(run: RunFolder, named_data: Path) -> Iterator[Parcel]:
    """Only what a node would read: the folders that these files lie in may hold anything else."""
    scenario = run.scenario()
    for table, section in scenario:
        for name, path in section if isinstance(section, Section) else ():
            if isinstance(path, Path) and path.exists():
                yield Parcel(f"{table}.{name}", path.parent, path.name, _data_files(path))
    if scenario.data.name and (folder := named_data / scenario.data.name).is_dir():
        yield Parcel(NAMED_DATA, folder.parent, "", _data_files(folder) or sorted(folder.glob("*.tar.*")))
    if (code := run.path / COPY).is_dir():
        yield Parcel("code_dir", code, "", sorted(code.rglob("*.py")))


def _data_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path, idx.labels_beside(path)] if "-ubyte" in path.name.lower() else [path]
    arrays = [idx.find(path, part, what) for part in ("train", "test") for what in ("images", "labels")]
    train, test = leaf.find(path)
    return [file for file in arrays if file] or train + test
