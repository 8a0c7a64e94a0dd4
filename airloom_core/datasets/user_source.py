"""`data.source`: the PyTorch or Hugging Face data sets that a user's function returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xxhash import xxh3_128

from airloom_core import own_code, plugins
from airloom_core.arrays import Array, IntArray
from airloom_core.datasets import labels
from airloom_core.datasets.dataset import Dataset
from airloom_core.datasets.drawn import KEY, DrawnSamples, Joined, Reader
from airloom_core.datasets.encoding import Encoding
from airloom_core.datasets.parts import Part, Parts, as_array, take_apart
from airloom_core.datasets.splits import fair_order, training_rows
from airloom_core.errors import AirloomError, BadInput
from airloom_core.files import limits
from airloom_core.scenario.data import Data
from airloom_core.scenario.schema import Scenario
from airloom_core.user_calls import calling_with_seed

_SAMPLED_ROWS = 32
_ROWS_AT_A_TIME = 256


@dataclass(frozen=True)
class _Survey:
    """What reading rows of a data set has shown."""

    inputs: tuple[Part, ...]
    label: Part
    labels: Array
    digest: str
    is_padded: bool


def load_source(scenario: Scenario) -> Dataset:
    data = scenario.data
    devices = scenario.devices.count - scenario.devices.external
    assert data.source
    with own_code.importing(scenario):
        target = plugins.find(KEY, data.source, {})
        source = plugins.bind(KEY, target, data, devices=devices, seed=scenario.seed)
        with calling_with_seed(KEY, 0):  # a split that it draws is the same under every seed
            train, test, is_dealt = _splits(plugins.call_as_seeded(KEY, source))
        try:
            surveys = _survey(train, data), _survey(test, data)
        except AirloomError:
            raise
        except Exception as error:
            raise BadInput(f"{KEY}: reading a row failed\n{plugins.users_traceback(error)}") from None
    if is_dealt and len(train.datasets) != devices and not data.partition:
        raise BadInput(
            f"{KEY}: {len(train.datasets):,} training sets for {devices:,} devices; set devices.count to "
            'match, or data.partition = "natural" to share them out'
        )
    inputs = _widest(surveys[0].inputs, surveys[1].inputs)
    classes, y = _targets(surveys, data)
    is_text = surveys[0].labels.dtype.kind == "U"
    parts = Parts(inputs, replace(surveys[0].label, dtype="int64") if is_text else surveys[0].label)
    limits.check(KEY, "features", parts.width, limits.MAX_FEATURES)
    training, testing = (
        DrawnSamples(
            np.arange(len(rows))[:, None], targets, reader=Reader(rows, parts, seen.labels, seen.digest)
        )
        for rows, targets, seen in zip((train, test), np.split(y, [len(train)]), surveys, strict=True)
    )
    groups = train.owners if is_dealt or not classes else training.labels
    kept, held = map(np.sort, np.split(fair_order(groups), [training_rows(len(train), scenario)]))
    notes = [f"Rows have {', '.join(map(str, inputs))}."]
    notes.append(
        f"The labels are taken as {f'{len(classes):,} classes' if classes else 'numbers to predict'}."
    )
    if any(seen.is_padded or seen.inputs != inputs for seen in surveys):
        notes.append("Shorter sequences are padded with zeros at their end.")
    return Dataset(
        train=training.take(kept),
        test=testing,
        validation=training.take(held) if len(held) else None,
        classes=classes,
        image_shape=inputs[0].shape if len(inputs) == 1 and len(inputs[0].shape) > 1 else None,
        owners=train.owners[kept] if is_dealt else None,
        test_owners=test.owners if is_dealt and len(test.datasets) == len(train.datasets) else None,
        validation_owners=train.owners[held] if is_dealt else None,
        notes=tuple(notes),
        fitted=Encoding(parts.width, classes, parts=parts),
    )


def _splits(returned: Any) -> tuple[Joined, Joined, bool]:
    """The training and the test rows, and whether there is a training set for each device."""
    if isinstance(returned, Mapping) and "train" in returned:
        returned = returned["train"], returned.get("test", returned.get("validation"))
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise BadInput(f"{KEY}: it must return (train, test), not a {type(returned).__name__}")
    splits = [list(split) if _holds_data_sets(split) else [split] for split in returned]
    for dataset in (*splits[0], *splits[1]):
        if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
            raise BadInput(
                f"{KEY}: a {type(dataset).__name__} has no length or no row numbers; return a loader's "
                "dataset, or a list of the rows"
            )
        if not len(dataset):
            raise BadInput(f"{KEY}: one of the data sets is empty; give each at least one row")
    return Joined(splits[0]), Joined(splits[1]), _holds_data_sets(returned[0])


def _holds_data_sets(split: Any) -> bool:
    """Whether it is a list of data sets, and not a list of rows."""
    if not (isinstance(split, list | tuple) and split):
        return False
    first = split[0]
    if isinstance(first, list):
        return not first or isinstance(first[-1], tuple | Mapping)
    return (
        not isinstance(first, tuple | Mapping) and not hasattr(first, "dtype") and hasattr(first, "__len__")
    )


def _survey(dataset: Joined, data: Data) -> _Survey:
    """Reading every row is slow, so a few do where the data set lists its labels, as torchvision's do."""
    sampled = np.unique(np.linspace(0, len(dataset) - 1, _SAMPLED_ROWS).astype(np.int64))
    seen = _read(dataset, sampled, data)
    if seen.digest != _read(dataset, sampled, data).digest:
        raise BadInput(
            f"{KEY}: rows differ from one reading to the next under the same seed; draw from the global "
            "generators of random, numpy or PyTorch, which Airloom seeds"
        )
    listed = _listed_labels(dataset)
    if listed is not None and not seen.is_padded and np.array_equal(listed[sampled], seen.labels):
        return replace(seen, labels=listed)
    return _read(dataset, np.arange(len(dataset)), data)


def _listed_labels(dataset: Any) -> Array | None:
    if hasattr(dataset, "datasets"):
        lists = [_listed_labels(one) for one in dataset.datasets]
        listed: Any = None if any(one is None for one in lists) else np.concatenate(lists)  # type: ignore[arg-type]
    elif hasattr(dataset, "indices") and hasattr(dataset, "dataset"):
        whole = _listed_labels(dataset.dataset)
        listed = None if whole is None else whole[as_array(dataset.indices)]
    elif getattr(dataset, "target_transform", None):
        return None
    else:
        tensors = getattr(dataset, "tensors", None)
        listed = tensors[-1] if isinstance(tensors, tuple) else getattr(dataset, "targets", None)
    values = as_array(listed)
    return values if values.shape[:1] == (len(dataset),) and values.dtype.kind in "buifU" else None


def _rows(dataset: Joined, numbers: IntArray) -> Iterator[Any]:
    for start in range(0, len(numbers), _ROWS_AT_A_TIME):
        with calling_with_seed(KEY, start):
            rows = dataset.read(numbers[start : start + _ROWS_AT_A_TIME])
        yield from rows


def _read(dataset: Joined, numbers: IntArray, data: Data) -> _Survey:
    if isinstance(data.label, list):
        raise BadInput("data.label: for data.source, name one column; it may hold several numbers")
    digest = xxh3_128()
    targets = []
    forms = set()
    for row in _rows(dataset, numbers):
        arrays, (name, target) = take_apart(row, data.label, data.ignore)
        forms.add(tuple(Part.of(*named) for named in arrays))
        targets.append(target)
        for _, values in arrays:
            digest.update(values.tobytes())
    found = as_array(targets)
    if found.dtype.kind not in "buifU" or found.ndim > 2:
        raise BadInput(f"{KEY}: each row needs one label: a class, a number, or a fixed count of numbers")
    return _Survey(_widest(*forms), Part.of(name, found[0, ...]), found, digest.hexdigest(), len(forms) > 1)


def _widest(*forms: tuple[Part, ...]) -> tuple[Part, ...]:
    """The parts that hold the rows of all these forms."""
    if len({tuple(part.name for part in form) for form in forms}) > 1:
        raise BadInput(f"{KEY}: the rows differ in their inputs; give all the same ones, or set data.ignore")
    widest = []
    for alike in zip(*forms, strict=True):
        longest = max(alike, key=lambda part: part.shape)
        for part in alike:
            if not longest.holds(part.shape):
                raise BadInput(f"{KEY}: rows have both {longest} and {part}; resize them to one shape")
        kinds = [
            kind for kind in ("complex64", "float32", "int64", "bool") if kind in {p.dtype for p in alike}
        ]
        widest.append(replace(longest, dtype=kinds[0]))
    return tuple(widest)


def _targets(surveys: tuple[_Survey, _Survey], data: Data) -> tuple[tuple[str, ...], Array]:
    """Whole numbers are class numbers as they stand, as a module's outputs are numbered by them."""
    if len({(seen.labels.shape[1:], seen.labels.dtype.kind == "U") for seen in surveys}) > 1:
        raise BadInput(f"{KEY}: test and training labels differ in shape or type; match them")
    y = np.concatenate([seen.labels for seen in surveys])
    if y.dtype.kind == "U":
        if data.task == "regression" or y.ndim > 1:
            raise BadInput("data.task: the labels are text, so each row must have one class")
        return labels.classes_of(y)
    if not np.isfinite(y := y.reshape(len(y), -1)).all():
        raise BadInput(f"{KEY}: a label is missing or infinite; leave its row out")
    are_classes = y.shape[1] == 1 and (y.dtype.kind != "f" or np.isin(y, (0, 1)).all())
    if data.task == "regression" or not (data.task or are_classes):
        return (), y.astype(np.float32)
    if y.shape[1] > 1 or y.min() < 0 or (y % 1).any():
        raise BadInput(
            f"{KEY}: a class must be one whole number from 0 up (unlabelled test rows often have -1); "
            'for numbers to predict, set data.task = "regression"'
        )
    count = max(int(y.max()) + 1, 2)
    limits.check(KEY, "classes", count, limits.MAX_CLASSES)
    return tuple(map(str, range(count))), y[:, 0].astype(np.int64)
