"""IDX, the format of MNIST."""

import math
import re
import struct
from pathlib import Path

import numpy as np

from airloom_core.arrays import Array
from airloom_core.errors import BadInput
from airloom_core.files import limits
from airloom_core.files.cache import Arrays, cached

_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_PARTS = {"train": "train", "test": "t10k|test"}


def read_idx(path: Path) -> Array:
    with limits.opened(path) as file:
        magic = file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES or not 1 <= magic[3] <= 8:
            raise BadInput(f"{path}: this is not an IDX file; get it again")
        sizes = file.read(4 * magic[3])
        dtype = np.dtype(_TYPES[magic[2]])
        shape = struct.unpack(f">{magic[3]}I", sizes) if len(sizes) == 4 * magic[3] else (0,)
        size = math.prod(shape) * dtype.itemsize
        if not size:
            raise BadInput(f"{path}: the IDX file is empty or truncated; get it again")
        limits.check(path, "bytes", size, limits.MAX_ARRAY_BYTES)
        content = bytearray()  # grows with what is there, not with what the header claims
        while len(content) <= size and (block := file.read(1 << 20)):
            content += block
        if len(content) != size:
            state = "truncated" if len(content) < size else "too long"
            raise BadInput(f"{path}: the file is {state} for its IDX header ({size:,} bytes); get it again")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def find(folder: Path, part: str, what: str) -> Path | None:
    """A folder's file of train or test images or labels, whatever its punctuation, gzipped or not."""
    pattern = re.compile(rf"[^.]*({_PARTS[part]}).{what}.idx\d.ubyte(\.gz)?", re.IGNORECASE)
    found = sorted(path for path in folder.glob("*") if pattern.fullmatch(path.name) and path.is_file())
    if len({re.sub(r"\W|gz$", "", path.name.lower()) for path in found}) > 1:
        raise BadInput(f"{folder}: several files hold {part} {what}; keep one data set in a folder")
    return found[0] if found else None


def labels_beside(images: Path) -> Path:
    labels = images.with_name(images.name.replace("images", "labels").replace("idx3", "idx1"))
    if labels == images or not labels.is_file():
        raise BadInput(
            f"{images}: no labels beside it; name a file such as train-images-idx3-ubyte, "
            "next to train-labels-idx1-ubyte"
        )
    return labels


def read_pair(images: Path, labels: Path) -> Arrays:
    """The arrays `x` and `y`."""

    def parse() -> Arrays:
        x, y = read_idx(images), read_idx(labels)
        if len(x) != len(y):
            raise BadInput(
                f"{images}: {len(x):,} images, but {len(y):,} labels in {labels}; use a matching pair"
            )
        return {"x": x, "y": y}

    return cached("idx", [images, labels], parse)


def read_part(folder: Path, part: str) -> Arrays:
    images, labels = find(folder, part, "images"), find(folder, part, "labels")
    if not images or not labels:
        raise BadInput(f"{folder}: the {part} images or labels are missing; add the IDX file")
    return read_pair(images, labels)
