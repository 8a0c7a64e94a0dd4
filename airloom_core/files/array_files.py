"""The array files of NumPy and MATLAB. Nothing in them is unpickled."""

import math
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from airloom_core.arrays import Array
from airloom_core.errors import BadInput
from airloom_core.files import limits

_TRY_LOADMAT = "import io, sys, scipy.io; scipy.io.loadmat(io.BytesIO(sys.stdin.buffer.read()))"

Readers = dict[str, Callable[[], Array]]
"""For each array's name, a call that reads it."""


@contextmanager
def library_errors(path: Path, kind: str) -> Iterator[None]:
    """A library that reads a damaged file may raise nearly any exception."""
    try:
        yield
    except (BadInput, MemoryError):
        raise
    except Exception as error:
        raise BadInput(f"{path}: not a whole {kind} file ({str(error)[:200]}); save it again") from None


def read_npy(path: Path) -> Array:
    with library_errors(path, ".npy"), limits.opened(path) as file:
        return _array(path, path.name, file, None)


@contextmanager
def named_arrays(path: Path) -> Iterator[Readers]:
    """The arrays of an `.npz` or `.mat` file."""
    if path.suffix.lower() != ".npz":
        yield {name: array.view for name, array in read_mat(path).items()}
        return

    def read(name: str) -> Array:
        with library_errors(path, ".npz"), archive.open(name) as file:
            return _array(path, name, file, archive.getinfo(name).file_size)

    with library_errors(path, ".npz"):
        archive = zipfile.ZipFile(path)
    with archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.check(path, "unpacked bytes", unpacked, limits.MAX_ARRAY_BYTES)
        yield {name.removesuffix(".npy"): partial(read, name) for name in archive.namelist()}


def _array(path: Path, name: str, file: IO[bytes] | Any, stored_bytes: int | None) -> Array:
    header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = header(file)
    if dtype.hasobject:
        raise BadInput(f"{path}: {name} holds pickled objects; save it as numbers, or with astype(str)")
    size = math.prod(shape) * max(1, dtype.itemsize)
    if stored_bytes is not None and size > stored_bytes:
        raise ValueError(f"{name} is shorter than its header says")
    limits.check(path, "bytes", size, limits.MAX_ARRAY_BYTES)
    file.seek(0)
    return np.asarray(npy.read_array(file, allow_pickle=False))


@cache
def _crashes_scipy(path: Path, changed_ns: int) -> bool:
    """SciPy's reader ends its process on some damaged files, so another process tries each file first."""
    with limits.opened(path) as file:
        command = [sys.executable, "-P", "-c", _TRY_LOADMAT]
        return subprocess.run(command, input=file.read(), capture_output=True, check=False).returncode < 0


def read_mat(path: Path) -> dict[str, Array]:
    """The variables, but for single values. Row and column vectors have one axis."""
    from scipy.io import loadmat, whosmat

    def as_array(value: Any) -> Array:
        array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
        is_text = array.dtype.kind in "UO" and all(isinstance(cell, str) for cell in array.flat)
        return np.strings.strip(array.astype(str)) if is_text else np.asarray(array, order="C")

    with library_errors(path, ".mat"), limits.opened(path) as file:
        size = sum(math.prod(shape) * (1 if "int8" in kind else 8) for _, shape, kind in whosmat(file))
        limits.check(path, "unpacked bytes", size, limits.MAX_ARRAY_BYTES)
        if _crashes_scipy(path, path.stat().st_ctime_ns):
            raise ValueError("its content is damaged")
        file.seek(0)
        variables = loadmat(file, squeeze_me=True, mat_dtype=True)
        arrays = {name: as_array(value) for name, value in variables.items() if not name.startswith("__")}
    return {name: array for name, array in arrays.items() if array.ndim}
