"""Small data files, written from the formats' descriptions."""

import gzip
import json
import struct

import numpy as np

from airloom_core.datasets.loading import load
from airloom_core.scenario.schema import Scenario


def loaded(**data):
    return load(Scenario(data=data))


def idx_bytes(array):
    return (
        struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()
    )


def mnist_files(rows=30, side=4):
    rng, files = np.random.default_rng(0), {}
    for part in ("train", "t10k"):
        files[f"{part}-images-idx3-ubyte.gz"] = idx_bytes(rng.integers(0, 256, (rows, side, side)))
        files[f"{part}-labels-idx1-ubyte.gz"] = idx_bytes(np.arange(rows) % 10)
    return {name: gzip.compress(content, 1, mtime=0) for name, content in files.items()}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def leaf_bytes(users):
    data = {
        name: {"x": np.asarray(x).tolist(), "y": np.asarray(y).tolist()} for name, (x, y) in users.items()
    }
    return json.dumps({"users": sorted(users), "user_data": data}).encode()
