"""Whether labels are classes or numbers to predict, and the numbering of classes."""

import re
from collections import Counter

import numpy as np

from airloom_core.arrays import Array, BoolArray, IntArray
from airloom_core.datasets.encoding import category
from airloom_core.errors import BadInput
from airloom_core.files import limits

_FEW_CLASSES = 20
_CLASS_WORD = re.compile(r"(?:\b|_)(?:label|class|category|id)(?:e?s)?(?:\b|_)", re.IGNORECASE)


def present(labels: Array) -> BoolArray:
    if labels.dtype.kind in "UO":
        return labels != ""  # type: ignore[no-any-return]
    return np.asarray(~np.isnan(labels.reshape(len(labels), -1)).any(axis=1))


def without_one_hot(labels: Array) -> Array:
    """Class numbers, if the labels are rows with a single 1 among zeros."""
    if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        return labels.argmax(axis=1)  # type: ignore[no-any-return]
    return labels


def look_like_classes(labels: Array, column: str | None, has_class_numbers: bool) -> bool:
    """Text, a few whole numbers that recur, or many that are plainly class numbers and not counts."""
    if labels.dtype.kind in "UOb":
        return labels.ndim == 1
    if labels.ndim > 1 or (labels != np.round(labels)).any():
        return False
    values, rows = np.unique(labels, return_counts=True)
    if len(values) <= _FEW_CLASSES:
        return len(values) <= 2 or len(labels) >= 2 * len(values)
    if not (0 <= values[0] <= 1 and values[-1] < 2 * len(values) and len(labels) >= 5 * len(values)):
        return False
    has_gaps = values[-1] - values[0] >= len(values)
    named_as_class = bool(column and _CLASS_WORD.search(column))
    if has_class_numbers or (not has_gaps and (named_as_class or np.ptp(rows) <= 1)):
        return True
    if column and has_gaps and not named_as_class:
        return False
    raise BadInput(
        f"data.task: the labels are {len(values):,} whole numbers from {values[0]:g} to {values[-1]:g}, which "
        'may be classes or counts; set it to "classification" or "regression"'
    )


def unseen(classes: tuple[str, ...], known: IntArray, tested: IntArray) -> str:
    """A sentence on the test rows whose class no known row has, or nothing if there are none."""
    strangers = ~np.isin(tested, known)
    if not strangers.any():
        return ""

    def some(codes: IntArray) -> str:
        names = [repr(classes[code][:40]) for code in np.unique(codes)]
        return ", ".join(names[:8]) + ", …" * (len(names) > 8)

    return (
        f"{strangers.sum():,} of {len(tested):,} test rows have labels that no training row has "
        f"({some(tested[strangers])}; training has {some(known)})"
    )


def numbered(labels: Array) -> tuple[tuple[str, ...], IntArray]:
    """The sorted names, each in its most common spelling, and every row's number."""
    if labels.dtype.kind not in "UO":
        values = np.unique(labels)  # `return_inverse` would take four times the memory
        return tuple(str(value).removesuffix(".0") for value in values), values.searchsorted(labels)
    texts = labels.tolist()
    spelling: dict[str, str] = {}
    for text, _ in Counter(texts).most_common():
        spelling.setdefault(category(text), text)
    numbers = {key: number for number, key in enumerate(sorted(spelling))}
    number_of = {text: numbers[category(text)] for text in set(texts)}
    codes = np.fromiter(map(number_of.__getitem__, texts), np.int64, len(texts))
    return tuple(spelling[key] for key in numbers), codes


def classes_of(labels: Array) -> tuple[tuple[str, ...], IntArray]:
    if labels.ndim > 1:
        raise BadInput("data.task: classification takes one label a row; name one column, or use regression")
    names, codes = numbered(labels)
    limits.check("data.label", "classes", len(names), limits.MAX_CLASSES, "check the column and data.task")
    if len(names) < 2:
        raise BadInput(f"data.label: every row is {names[0][:40]!r}; name a column with two classes or more")
    return names, codes
