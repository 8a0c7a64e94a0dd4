"""Rows as a file holds them, before they are split and encoded."""

from dataclasses import dataclass

import numpy as np

from airloom_core.arrays import Array
from airloom_core.errors import BadInput
from airloom_core.tables import Table


@dataclass(frozen=True)
class Raw:
    """`x` has a row for each label. A missing label is NaN or the empty string."""

    x: Array | Table
    y: Array
    owners: Array | None = None
    has_class_numbers: bool = False
    """Whether whole numbers that count up are classes by the custom of the format."""


def checked(where: object, x: Array, y: Array, owners: Array | None = None) -> Raw:
    """Arrays from a file, if they can be rows, labels and owners."""
    if x.dtype.kind not in "buif" or not x.ndim or not x.size:
        raise BadInput(f"{where}: the features ({x.dtype}, shape {x.shape}) must be rows of numbers")
    if y.dtype.kind == "S":
        y = np.strings.decode(y, errors="replace")
    if y.shape[1:] == (1,):
        y = y[:, 0]
    numbers = y.dtype.kind in "buif" and y.ndim <= 2 and y.size
    if y.shape[:1] != x.shape[:1] or not (numbers or (y.dtype.kind == "U" and y.ndim == 1)):
        raise BadInput(
            f"{where}: {len(x):,} rows, but labels of {y.dtype} in shape {y.shape}; give one a row"
        )
    if owners is not None and (owners.shape != x.shape[:1] or owners.dtype.kind not in "buifUS"):
        raise BadInput(f"{where}: {len(x):,} rows, but devices in shape {owners.shape}; give one a row")
    if any(array.dtype.kind == "f" and np.isinf(array).any() for array in (x, y)):
        raise BadInput(f"{where}: a value is infinite; correct it, or make it NaN if it is missing")
    return Raw(x, y, owners, has_class_numbers=x.ndim > 2)
