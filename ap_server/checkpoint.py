"""The checkpoint: all that is needed to go on from the end of a round with the same bits."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from airloom_core.arrays import Array
from airloom_core.errors import BadInput
from airloom_core.wire.states import DeviceStates
from ap_server import state
from ap_server.folder import replacing

FORMAT_VERSION = 1


@dataclass
class Checkpoint:
    """An empty one stands for the start of the run."""

    identity: dict[str, Any] = field(default_factory=dict)
    """What must not change between a checkpoint and its use: the data's fingerprint and the scenario's keys."""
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
        try:
            with np.load(path) as file:
                arrays = dict(file)
            index = json.loads(arrays.pop("index").tobytes())
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise BadInput(
                f"{path} is damaged ({error}); delete it to replay the run from its start"
            ) from None
        if index["format_version"] > FORMAT_VERSION:
            raise BadInput(f"{path} was written by a newer Airloom; upgrade to resume it")
        for key, value in index["identity"].items():
            if identity.get(key) != value:
                raise BadInput(
                    f"{key} has changed since the checkpoint, from {value} to {identity.get(key)}; put it back"
                )
        return cls(
            index["identity"],
            index["table_sizes"],
            index["parts"],
            state.restore(index["devices"], arrays),
            arrays,
        )
