"""CIFAR-10 (Krizhevsky, 2009), from its binary version, which needs no pickle."""

import tarfile
import zlib
from pathlib import Path

import numpy as np

from airloom_core.arrays import Array
from airloom_core.datasets.dataset import Dataset
from airloom_core.datasets.download import download, folder_of
from airloom_core.datasets.samples import Samples
from airloom_core.errors import BadInput
from airloom_core.files import limits
from airloom_core.files.cache import Arrays, cached

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_ARCHIVE = "cifar-10-binary.tar.gz"
_BATCHES = (*(f"data_batch_{n}.bin" for n in range(1, 6)), "test_batch.bin")
_RECORD_BYTES = 1 + 3 * 32 * 32
"""A label, and then the red, green and blue planes, each row by row."""


def cifar10() -> Dataset:
    """The 50,000 training and 10,000 test images, in the files' order."""
    folder = folder_of("cifar10")
    unpacked = [folder / "cifar-10-batches-bin" / name for name in _BATCHES]
    if all(map(Path.is_file, unpacked)):
        arrays = cached("cifar10", unpacked, lambda: _arrays(folder, list(map(limits.text_bytes, unpacked))))
    else:
        archive = folder / _ARCHIVE
        if not archive.exists():
            download("cifar10", _ARCHIVE)
        arrays = cached("cifar10", [archive], lambda: _arrays(archive, _batches(archive)))
    return Dataset(
        Samples(arrays["train_x"], arrays["train_y"], 1 / 255),
        Samples(arrays["test_x"], arrays["test_y"], 1 / 255),
        classes=CLASSES,
        image_shape=(32, 32, 3),
    )


def _batches(path: Path) -> list[bytes]:
    found = {}
    try:
        with tarfile.open(path, "r|*") as archive:
            for member in archive:
                limits.check(path, "unpacked bytes", member.offset_data + member.size, limits.MAX_TEXT_BYTES)
                name = Path(member.name).name
                if name in _BATCHES and member.isfile() and (file := archive.extractfile(member)):
                    found[name] = file.read()
    except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
        raise BadInput(f"{path}: cannot be unpacked ({error}); delete it to download it again") from None
    if missing := [name for name in _BATCHES if name not in found]:
        raise BadInput(f"{path}: {missing[0]} is missing; delete it to download it again")
    return [found[name] for name in _BATCHES]


def _arrays(where: Path, batches: list[bytes]) -> Arrays:
    if any(not batch or len(batch) % _RECORD_BYTES or max(batch[::_RECORD_BYTES]) > 9 for batch in batches):
        raise BadInput(f"{where}: a batch is truncated or is not CIFAR-10; delete it to download it again")

    def part(name: str, contents: list[bytes]) -> dict[str, Array]:
        records = np.frombuffer(b"".join(contents), np.uint8).reshape(-1, _RECORD_BYTES)
        pixels = records[:, 1:].reshape(len(records), 3, -1).transpose(0, 2, 1)
        return {f"{name}_x": pixels.reshape(len(records), -1), f"{name}_y": records[:, 0].astype(np.int64)}

    return part("train", batches[:-1]) | part("test", batches[-1:])
