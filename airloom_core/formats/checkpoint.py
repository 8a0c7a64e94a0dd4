"""The checkpoint: all that is needed to go on from the end of a round with the same bits.

It is a zip file of NumPy arrays: `index` is JSON, `array0`... are those that it names, and `states0`... are the
devices' states as `States` messages, which are written and read one at a time.
"""

import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from airloom_core import state
from airloom_core.arrays import Array
from airloom_core.errors import BadInput
from airloom_core.formats.folder import FORMAT_VERSION, RunFolder, check_version, replacing
from airloom_core.formats.identity import Identity, changed
from airloom_core.formats.migrations import migrate_index
from airloom_core.formats.summary import processor, versions
from airloom_core.formats.writer import Mark, find
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.states import DeviceStates, read_states

_DAMAGE = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def _software() -> dict[str, str]:
    return versions() | {"processor": processor(), "format": str(FORMAT_VERSION)}


@dataclass
class Checkpoint:
    """An empty one stands for the start of the run."""

    marks: dict[str, Mark] = field(default_factory=dict)
    parts: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)
    unkept: list[str] = field(default_factory=list)
    """What users' code has changed and no checkpoint can hold. If there is any, this one stands for the start."""
    same_software: bool = False
    """Whether it was loaded from a file that this software wrote, so that a replay must give the same rows."""
    _path: Path | None = None

    def keep(self, parts: Mapping[str, object]) -> None:
        self.parts = {name: state.capture(part, self.arrays, name) for name, part in parts.items()}

    def restore(self, parts: Mapping[str, object]) -> None:
        """A part that holds no state may come and go between releases. Any other needs a migration."""
        if not self.parts:
            return
        for name in self.parts.keys() | parts.keys():
            tree = self.parts.get(name)
            part = parts.get(name)
            if tree is None and state.holds_state(part):
                raise state.Unmigrated(name, "is missing")
            if tree is None or (part is None and tree.keys() & {"constant", "fresh"}):
                continue
            if part is None:
                raise state.Unmigrated(name, "is no part of this run")
            if state.restore(tree, self.arrays, part, name) is not part:
                raise TypeError(f"the part {name} cannot be restored in place; make it a dataclass's field")

    def save(self, path: Path, identity: Mapping[str, Any], states: Iterable[pb.States] = ()) -> None:
        index = {
            "format_version": FORMAT_VERSION,
            "identity": identity,
            "software": _software(),
            "marks": self.marks,
            "parts": self.parts,
            "unkept": self.unkept,
        }
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:

            def write(name: str, array: Array) -> None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.lib.format.write_array(entry, array, allow_pickle=False)

            for name, array in self.arrays.items():
                write(name, array)
            count = 0
            for count, message in enumerate(states, 1):
                write(f"states{count - 1}", np.frombuffer(message.SerializeToString(), np.uint8))
            write("index", np.frombuffer(json.dumps(index | {"states": count}).encode(), np.uint8))

    @classmethod
    def load(cls, path: Path, identity: Identity | None) -> Self:
        if not path.exists():
            return cls()
        with _opened(path) as (index, file):
            if identity:
                identity.check(path, index["identity"])
            for name, mark in index["marks"].items():
                if find(path.with_name(f"{name}.csv"), mark) is None:
                    raise changed(path, f"{name}.csv has changed")
            arrays = {name: file[name] for name in _array_names(index["parts"])}
            then = index["software"]
            same = all(then.get(name, version) == version for name, version in _software().items())
            return cls(index["marks"], index["parts"], arrays, index["unkept"], same, path)

    def device_states(self) -> Iterator[DeviceStates]:
        """What the devices remembered, a few devices at a time."""
        if self._path is None:
            return
        with _opened(self._path, checked=True) as (index, file):
            for device, tree in index.get("devices", ()):  # format 1
                yield {device: state.restore(tree, file)}
            for number in range(index["states"]):
                yield read_states(pb.States.FromString(file[f"states{number}"].tobytes()))


def check_scenario(folder: RunFolder) -> None:
    """Refuse a folder whose scenario.toml is no longer the one that its records came from."""
    if folder.checkpoint.exists():
        with _opened(folder.checkpoint) as (index, _):
            Identity(folder.scenario(), {}).check(folder.checkpoint, index["identity"])


def _array_names(tree: Any) -> Iterator[str]:
    if (
        isinstance(tree, dict)
        and "id" in tree
        and isinstance(name := tree.get("array", tree.get("scalar")), str)
    ):
        yield name
    elif isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from _array_names(item)


@contextmanager
def _opened(path: Path, *, checked: bool = False) -> Iterator[tuple[dict[str, Any], Mapping[str, Array]]]:
    try:
        with path.open("rb") as raw, np.lib.npyio.NpzFile(raw) as file:
            if not checked and file.zip and file.zip.testzip():  # numpy alone would trust a damaged header
                raise zipfile.BadZipFile("a checksum is wrong")
            index = json.loads(file["index"].tobytes())
            check_version(path, index["format_version"], FORMAT_VERSION)
            yield migrate_index(index), file
    except _DAMAGE as error:
        raise BadInput(f"{path} is damaged ({error}); delete it to replay the run from its start") from None
