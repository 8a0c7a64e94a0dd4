"""The devices' memory as it was before this round, kept in case the AP does not use their updates."""

import math
import tempfile
import weakref
from contextlib import suppress
from functools import cached_property
from typing import IO, Any, NamedTuple

import numpy as np

from airloom_core.arrays import Array

MOST_BYTES_IN_MEMORY = 32_000_000


class _OnDisk(NamedTuple):
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class UndoLog:
    """Few old states are ever wanted back, so all but the first megabytes wait in a nameless temporary file."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._states: dict[int, dict[str, Array | _OnDisk]] = {}
        self._bytes_in_memory = self._bytes_on_disk = 0

    def __contains__(self, device: int) -> bool:
        return device in self._states

    def keep(self, device: int, state: dict[str, Array]) -> None:
        self._states[device] = {name: self._put(np.asarray(array)) for name, array in state.items()}

    def pop(self, device: int) -> dict[str, Array]:
        return {name: self._get(kept) for name, kept in self._states.pop(device).items()}

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _put(self, array: Array) -> Array | _OnDisk:
        if self._bytes_in_memory + array.nbytes > MOST_BYTES_IN_MEMORY and not array.dtype.hasobject:
            with suppress(OSError):  # without room on disk, the array stays in memory
                offset = self._file.seek(self._bytes_on_disk)
                if self._file.write(array.ravel().view(np.uint8).data) == array.nbytes:
                    self._bytes_on_disk += array.nbytes
                    return _OnDisk(offset, array.dtype, array.shape)
        self._bytes_in_memory += array.nbytes
        return array

    def _get(self, kept: Array | _OnDisk) -> Array:
        if not isinstance(kept, _OnDisk):
            return kept
        self._file.seek(kept.offset)
        return np.fromfile(self._file, kept.dtype, math.prod(kept.shape)).reshape(kept.shape)
