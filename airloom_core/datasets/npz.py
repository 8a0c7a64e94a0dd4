"""NumPy archives, without pickle."""

import lzma
import math
import tokenize
import zipfile
import zlib
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from airloom_core.arrays import Array
from airloom_core.datasets import limits
from airloom_core.datasets.raw import Raw, checked
from airloom_core.errors import BadInput
from airloom_core.scenario.data import Data

_FEATURES = ("x", "features", "data", "images", "inputs", "arr_0")
_LABELS = ("y", "labels", "label", "target", "targets", "arr_1")
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, tokenize.TokenError),
    *(ValueError, EOFError, OSError, RuntimeError, SyntaxError, TypeError, OverflowError),
)


def read_npz(path: Path, data: Data) -> tuple[Raw, Raw | None]:
    """Arrays `x` and `y`, or `x_train`, `y_train`, `x_test` and `y_test`, or names like these."""
    label = data.label
    if isinstance(label, list):
        raise BadInput("data.label: for an .npz, name one array; it may have several columns")
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            limits.check(path, "unpacked bytes", unpacked, limits.MAX_ARRAY_BYTES)
            names = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}

            def array(stems: tuple[str, ...], forms: tuple[str, ...]) -> Array:
                for name in (form.format(stem.lower()) for stem in stems for form in forms):
                    if name in names:
                        return _read(path, archive, names[name])
                wanted, held = forms[0].format(stems[0]), ", ".join(names)[:300]
                raise BadInput(f"{path}: no array {wanted} among {held}; rename one, or set data.label")

            def part(*forms: str) -> Raw:
                owners = array((data.device_column,), forms) if data.device_column and "{}" in forms else None
                labels = array((label,) if label else _LABELS, forms)
                return checked(path, array(_FEATURES, forms), labels, owners)

            tested = any({f"{stem}_test", f"test_{stem}"} & names.keys() for stem in _FEATURES)
            return part("{}", "{}_train", "train_{}"), part("{}_test", "test_{}") if tested else None
    except _DAMAGE as error:
        raise BadInput(f"{path}: not a whole .npz file ({error}); save it again with numpy.savez") from None


def _read(path: Path, archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as file:
        header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = header(file)
        if dtype.hasobject:
            raise BadInput(f"{path}: {name} holds pickled objects; save it as numbers, or with astype(str)")
        if math.prod(shape) * max(1, dtype.itemsize) > archive.getinfo(name).file_size:
            raise ValueError(f"{name} is shorter than its header says")
        file.seek(0)
        return np.asarray(npy.read_array(file, allow_pickle=False))
