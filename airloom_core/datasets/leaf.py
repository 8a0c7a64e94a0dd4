"""LEAF's JSON: each user's samples under `user_data` (Caldas et al., 2018)."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from airloom_core.arrays import Array
from airloom_core.datasets.raw import checked
from airloom_core.datasets.splits import fair_order
from airloom_core.errors import BadInput
from airloom_core.files import limits
from airloom_core.files.cache import Arrays

User = tuple[str, Array, Array]
"""A name, features and labels."""


def is_json(path: Path) -> bool:
    return path.name.lower().endswith((".json", ".json.gz")) and not path.name.startswith(".")


def find(folder: Path) -> tuple[list[Path], list[Path]]:
    """The training and the test files of a folder; the second may be empty."""

    def files(below: str) -> list[Path]:
        return sorted(filter(is_json, (folder / below).glob("*")))

    for train, test in (("train", "test"), ("data/train", "data/test")):
        if files(train):
            return files(train), files(test)
    loose = files("") or files("all_data") or files("data/all_data")
    tests = [path for path in loose if "test" in path.name.lower()]
    return ([path for path in loose if path not in tests], tests) if tests != loose else (loose, [])


def users(path: Path, shrink: Callable[[Array], Array] = np.asarray) -> Iterator[User]:
    """Each user's lists become arrays as soon as they are parsed, so that memory follows the file's size."""

    def as_arrays(fields: dict[str, Any]) -> object:
        if isinstance(fields.get("x"), list) and isinstance(fields.get("y"), list):
            x, y = fields["x"], fields["y"]
            if x and np.asarray(x[0]).dtype.kind == "U":
                raise BadInput(f"{path}: the features are text; turn them into numbers first")
            return shrink(np.array(x, np.float32)), np.array(y)
        return fields

    try:
        with np.errstate(over="ignore"):
            content = json.loads(limits.text_bytes(path), object_hook=as_arrays)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise BadInput(
            f"{path}: not whole JSON with rows of one length ({str(error)[:200]}); mend it"
        ) from None
    found = content.get("user_data") if isinstance(content, dict) else None
    if not isinstance(found, dict) or not all(isinstance(user, tuple) for user in found.values()):
        raise BadInput(f'{path}: not in LEAF form; it needs {{"user_data": {{NAME: {{"x": [], "y": []}}}}}}')
    for name, (x, y) in found.items():
        if len(x) or len(y):
            yield name, x, checked(f"{path}, user {name!r}", x, y).y


def gather(where: Path, everyone: Iterable[User]) -> Arrays:
    """The arrays `x`, `y` and `owners`, in an order whose every tail is fair to all users."""
    parts: list[User] = []
    size = 0
    for name, x, y in everyone:
        parts.append((name, x, y))
        size += x.nbytes
        limits.check(where, "bytes or more", size, limits.MAX_ARRAY_BYTES)
    if len({(x.shape[1:], y.shape[1:], y.dtype.kind == "U") for _, x, y in parts}) != 1:
        raise BadInput(f"{where}: no samples, or users whose samples differ in shape; make them alike")
    parts.sort(key=lambda user: user[0])
    counts = [len(y) for _, _, y in parts]
    owners = np.repeat(np.unique([name for name, _, _ in parts], return_inverse=True)[1], counts)
    order = fair_order(owners)
    features = np.empty((len(order), *parts[0][1].shape[1:]), parts[0][1].dtype)
    for (_, x, _), places in zip(parts, np.split(np.argsort(order), np.cumsum(counts)[:-1]), strict=True):
        features[places] = x
    return {"x": features, "y": np.concatenate([y for _, _, y in parts])[order], "owners": owners[order]}
