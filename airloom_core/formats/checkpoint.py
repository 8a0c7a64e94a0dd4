"""The checkpoint: all that is needed to go on from the end of a round with the same bits."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from xxhash import xxh3_64, xxh3_64_hexdigest

from airloom_core.arrays import Array
from airloom_core.errors import BadInput
from airloom_core.formats import state
from airloom_core.formats.folder import RunFolder, check_version, replacing
from airloom_core.scenario.files import result_keys
from airloom_core.scenario.schema import Scenario
from airloom_core.wire.states import DeviceStates

FORMAT_VERSION = 1
_TAIL_BYTES = 4096
_DAMAGE = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass
class Checkpoint:
    """An empty one stands for the start of the run."""

    identity: dict[str, Any] = field(default_factory=dict)
    """What must not change between a checkpoint and its use: the scenario's keys, and fingerprints of files."""
    table_sizes: dict[str, int] = field(default_factory=dict)
    parts: dict[str, Any] = field(default_factory=dict)
    devices: DeviceStates = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)

    def keep(self, parts: Mapping[str, object]) -> None:
        self.parts = {name: state.capture(part, self.arrays, name) for name, part in parts.items()}

    def restore(self, parts: Mapping[str, object]) -> None:
        for name, tree in self.parts.items():
            state.restore(tree, self.arrays, parts[name])

    def save(self, path: Path) -> None:
        arrays = dict(self.arrays)
        index = {
            "format_version": FORMAT_VERSION,
            "identity": self.identity,
            "table_sizes": self.table_sizes,
            "table_tails": {name: _tail(path, name, size) for name, size in self.table_sizes.items()},
            "parts": self.parts,
            "devices": state.capture(self.devices, arrays, "devices"),
        }
        arrays["index"] = np.frombuffer(json.dumps(index).encode(), np.uint8)
        with replacing(path) as file:
            np.savez(file, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: Path, identity: Mapping[str, Any]) -> Self:
        if not path.exists():
            return cls()
        with _opened(path) as (index, file):
            _check_identity(path, index["identity"], identity)
            for name, size in index["table_sizes"].items():
                if _tail(path, name, size) != index["table_tails"][name]:
                    raise _changed(path, f"{name}.csv has changed")
            arrays = {name: file[name] for name in file if name != "index"}
            devices = state.restore(index["devices"], arrays)
            return cls(index["identity"], index["table_sizes"], index["parts"], devices, arrays)


def identity(scenario: Scenario, data_fingerprint: str) -> dict[str, Any]:
    """All that decides the result. Files count by their contents, as they may move."""
    return result_keys(scenario) | {
        "the data": data_fingerprint,
        "the file of channel.trace": _file_hash(scenario.channel.trace),
        "the file of mobility.trace": _file_hash(scenario.mobility.trace),
    }


def check_scenario(folder: RunFolder) -> None:
    """Refuse a folder whose scenario.toml is no longer the one that its records came from."""
    if folder.checkpoint.exists():
        keys = result_keys(folder.scenario())
        with _opened(folder.checkpoint) as (index, _):
            _check_identity(folder.checkpoint, index["identity"], index["identity"] | keys)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[dict[str, Any], Mapping[str, Array]]]:
    try:
        with path.open("rb") as raw, np.lib.npyio.NpzFile(raw) as file:
            if file.zip and file.zip.testzip():  # numpy alone would trust a damaged header
                raise zipfile.BadZipFile("a checksum is wrong")
            index = json.loads(file["index"].tobytes())
            check_version(path, index["format_version"], FORMAT_VERSION)
            yield index, file
    except _DAMAGE as error:
        raise BadInput(f"{path} is damaged ({error}); delete it to replay the run from its start") from None


def _check_identity(path: Path, then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    for key, value in then.items():
        if now.get(key) != value:
            how = "" if key.startswith("the ") else f" from {value} to {now.get(key)}"
            raise _changed(path, f"{key} has changed{how}")


def _changed(path: Path, what: str) -> BadInput:
    return BadInput(
        f"{what} since the run's checkpoint; put it back, "
        f"or start a new run with `airloom run {path.with_name('scenario.toml')}`"
    )


def _file_hash(path: Path | None) -> str | None:
    if path is None:
        return None
    digest = xxh3_64()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _tail(path: Path, table: str, size: int) -> str | None:
    """A hash of a table's last bytes, which any edit that moves them changes, such as a spreadsheet's."""
    with suppress(FileNotFoundError), path.with_name(f"{table}.csv").open("rb") as file:
        count = min(size, _TAIL_BYTES)
        return xxh3_64_hexdigest(os.pread(file.fileno(), count, size - count))
    return None
