"""The named data sets, but for FEMNIST and CIFAR-10."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from airloom_core.datasets import idx
from airloom_core.datasets.dataset import Dataset
from airloom_core.datasets.download import SOURCES, download, folder_of
from airloom_core.datasets.samples import Samples
from airloom_core.datasets.splits import fair_order
from airloom_core.errors import BadInput
from airloom_core.randomness import Purpose, generator

DIGITS = tuple("0123456789")
_CLOTHES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)


def digits() -> Dataset:
    """scikit-learn's 1,797 digits of 8×8 pixels, read from its file, as importing it takes a second."""
    spec = find_spec("sklearn")
    assert spec and spec.origin
    table = np.loadtxt(Path(spec.origin).parent / "datasets/data/digits.csv.gz", np.uint8, delimiter=",")
    labels = table[:, -1].astype(np.int64)
    samples = Samples(table[:, :-1], labels, 1 / 16)
    order = fair_order(labels)
    return Dataset(samples.take(order[:-360]), samples.take(order[-360:]), classes=DIGITS, image_shape=(8, 8))


def synthetic(seed: int, devices: int) -> Dataset:
    """Linear regression from 3 inputs to 5 outputs, with noise of deviation 0.1.

    The inputs' deviations are 1, 0.5 and 0.2, so that gradient descent has a slow direction: at
    30 steps a round and a rate of 0.05, the loss is within 1% of its least after about 50 rounds.
    """
    rng = generator(seed, Purpose.DATA)
    tests = 500
    weights, bias = rng.standard_normal((3, 5)), rng.standard_normal(5)
    rows = tests + max(2000, 10 * devices)
    draws = rng.standard_normal((rows, 8))
    x = draws[:, :3] * [1.0, 0.5, 0.2]
    y = (x[:, :, None] * weights).sum(axis=1) + bias + 0.1 * draws[:, 3:]  # no BLAS: the same bits anywhere
    samples = Samples(x.astype(np.float32), y.astype(np.float32))
    return Dataset(samples.take(slice(tests, None)), samples.take(slice(tests)))


def fetch_mnist(name: str) -> None:
    for file in SOURCES[name][1]:
        part, what, *_ = file.replace("t10k", "test").split("-")
        if not idx.find(folder_of(name), part, what):
            download(name, file)


def mnist(name: str) -> Dataset:
    """MNIST or Fashion-MNIST, in the files' order."""
    fetch_mnist(name)
    folder = folder_of(name)
    (x, y), (test_x, test_y) = (idx.read_part(folder, part).values() for part in ("train", "test"))

    def samples(images: np.ndarray, labels: np.ndarray) -> Samples:
        usable = images.dtype == labels.dtype == np.uint8 and images.ndim == 3 and labels.ndim == 1
        if not usable or labels.max() > 9 or images.shape[1:] != x.shape[1:]:
            raise BadInput(f"{folder}: not byte images of one size with labels 0 to 9; read it as data.path")
        return Samples(images.reshape(len(images), -1), labels.astype(np.int64), 1 / 255)

    classes = DIGITS if name == "mnist" else _CLOTHES
    return Dataset(samples(x, y), samples(test_x, test_y), classes=classes, image_shape=x.shape[1:])
