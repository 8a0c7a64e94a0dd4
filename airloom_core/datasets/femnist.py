"""FEMNIST: handwritten characters by writer, from a LEAF folder or TensorFlow Federated's archive."""

import errno
import shutil
import string
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from airloom_core.arrays import Array
from airloom_core.datasets import leaf
from airloom_core.datasets.dataset import Dataset
from airloom_core.datasets.download import download, folder_of
from airloom_core.datasets.encoding import Encoding
from airloom_core.datasets.held_out import same_owners
from airloom_core.datasets.samples import Samples
from airloom_core.errors import BadInput
from airloom_core.files import limits
from airloom_core.files.cache import Arrays, cached, scratch_file

CLASSES = tuple(string.digits + string.ascii_uppercase + string.ascii_lowercase)
_ARCHIVE = "fed_emnist.tar.bz2"
_MEMBERS = {"fed_emnist_train.h5": "train", "fed_emnist_test.h5": "test"}


def femnist() -> Dataset:
    """The first call parses the files, which takes minutes for all writers; later ones map the cache."""
    folder = folder_of("femnist")
    train, test = leaf.find(folder)
    if train:
        arrays = cached("femnist", train + test, lambda: _from_leaf(folder, train, test))
    else:
        if not (folder / _ARCHIVE).exists():
            download("femnist", _ARCHIVE)
        arrays = cached("femnist", [folder / _ARCHIVE], lambda: _from_archive(folder / _ARCHIVE))
    return Dataset(
        Samples(arrays["train_x"], arrays["train_y"], 1 / 255),
        Samples(arrays["test_x"], arrays["test_y"], 1 / 255),
        classes=CLASSES,
        image_shape=(28, 28),
        owners=arrays["train_owners"],
        test_owners=same_owners(arrays["train_owners"], arrays["test_owners"]),
        fitted=Encoding(784, CLASSES, pixel_scale=1 / 255, ink_is_bright=True),
    )


def _ink(pixels: Array) -> Array:
    """Bytes in which paper is 0: the files have it as 1, which would spend the radio's power on nothing."""
    if pixels.size != 784 * len(pixels) or not ((pixels >= 0) & (pixels <= 1)).all():
        raise ValueError("FEMNIST images have 784 pixels within 0..1")
    return np.asarray(np.rint(255 * (1 - pixels.reshape(-1, 784))), np.uint8)


def _part(where: Path, name: str, arrays: Arrays) -> Arrays:
    labels = arrays["y"]
    if labels.ndim != 1 or labels.dtype.kind not in "uif" or not np.isin(labels, range(len(CLASSES))).all():
        raise BadInput(f"{where}: FEMNIST labels are 0 to 61; read other data as data.path")
    return {f"{name}_{key}": array for key, array in (arrays | {"y": labels.astype(np.int64)}).items()}


def _from_leaf(folder: Path, train_files: list[Path], test_files: list[Path]) -> Arrays:
    def writers(files: list[Path]) -> Iterator[leaf.User]:
        for path in files:
            print(f"Reading {path.name}, this once", file=sys.stderr)
            yield from leaf.users(path, _ink)

    train = leaf.gather(folder, writers(train_files))
    if test_files:
        test = leaf.gather(folder, writers(test_files))
    else:
        kept = len(train["y"]) * 9 // 10
        train, test = ({key: train[key][rows] for key in train} for rows in (slice(kept), slice(kept, None)))
    return _part(folder, "train", train) | _part(folder, "test", test)


def _from_archive(path: Path) -> Arrays:
    arrays: Arrays = {}
    try:
        with tarfile.open(path, "r|*") as archive:
            for member in archive:
                limits.check(path, "unpacked bytes", member.offset_data + member.size, limits.MAX_ARRAY_BYTES)
                name = _MEMBERS.get(Path(member.name).name)
                if name and member.isfile() and (packed := archive.extractfile(member)):
                    print(f"Reading {Path(member.name).name}, this once", file=sys.stderr)
                    with scratch_file(path) as unpacked:
                        shutil.copyfileobj(packed, unpacked)
                        arrays |= _part(path, name, leaf.gather(path, _writers(unpacked)))
    except (tarfile.TarError, EOFError, OSError, KeyError, ValueError, TypeError) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
            raise BadInput(
                f"{path}: cannot be unpacked ({error}); set XDG_CACHE_HOME to a folder with 3 GB free"
            ) from None
        raise BadInput(f"{path}: cannot be unpacked ({error}); delete it to download it again") from None
    if not {"train_x", "test_x"} <= arrays.keys():
        raise BadInput(f"{path}: {' or '.join(_MEMBERS)} is missing; delete it to download it again")
    return arrays


def _writers(file: IO[bytes]) -> Iterator[leaf.User]:
    import h5py

    with h5py.File(file) as content:
        for name, writer in content["examples"].items():
            limits.check(name, "bytes", writer["pixels"].nbytes, limits.MAX_TEXT_BYTES)
            yield name, _ink(writer["pixels"][()]), writer["label"][()]
