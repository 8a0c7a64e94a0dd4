"""Whether labels are classes or numbers to predict, and the numbering of classes."""

from collections import Counter

import numpy as np

from airloom_core.arrays import Array, BoolArray, IntArray
from airloom_core.datasets import limits
from airloom_core.datasets.encoding import category
from airloom_core.errors import BadInput

_FEW_CLASSES = 20


def present(labels: Array) -> BoolArray:
    if labels.dtype.kind in "UO":
        return labels != ""  # type: ignore[no-any-return]
    return np.asarray(~np.isnan(labels.reshape(len(labels), -1)).any(axis=1))


def without_one_hot(labels: Array) -> Array:
    """Class numbers, if the labels are rows with a single 1 among zeros."""
    if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        return labels.argmax(axis=1)  # type: ignore[no-any-return]
    return labels


def look_like_classes(labels: Array) -> bool:
    """Text, a few whole numbers that recur, or many that count up from 0 or 1 and recur often."""
    if labels.dtype.kind in "UOb":
        return labels.ndim == 1
    if labels.ndim > 1 or (labels != np.round(labels)).any():
        return False
    values = np.unique(labels)
    if len(values) <= _FEW_CLASSES:
        return len(values) <= 2 or len(labels) >= 2 * len(values)
    return bool(0 <= values[0] <= 1 and values[-1] < 2 * len(values) and len(labels) >= 5 * len(values))


def numbered(labels: Array) -> tuple[tuple[str, ...], IntArray]:
    """The sorted names, each in its most common spelling, and every row's number."""
    if labels.dtype.kind not in "UO":
        values, codes = np.unique(labels, return_inverse=True)
        return tuple(str(value).removesuffix(".0") for value in values), codes
    texts = labels.tolist()
    spelling: dict[str, str] = {}
    for text, _ in Counter(texts).most_common():
        spelling.setdefault(category(text), text)
    numbers = {key: number for number, key in enumerate(sorted(spelling))}
    codes = np.array([numbers[category(text)] for text in texts], np.int64)
    return tuple(spelling[key] for key in numbers), codes


def classes_of(labels: Array) -> tuple[tuple[str, ...], IntArray]:
    if labels.ndim > 1:
        raise BadInput("data.task: classification takes one label a row; name one column, or use regression")
    names, codes = numbered(labels)
    limits.check("data.label", "classes", len(names), limits.MAX_CLASSES, "check the column and data.task")
    if len(names) < 2:
        raise BadInput(f"data.label: every row is {names[0][:40]!r}; name a column with two classes or more")
    return names, codes
