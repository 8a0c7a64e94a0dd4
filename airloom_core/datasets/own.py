"""Users' own data: read it, hold rows out, and encode it by what the training rows show."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from airloom_core.arrays import Array, IntArray
from airloom_core.datasets import labels, sources, tabular
from airloom_core.datasets.dataset import Dataset
from airloom_core.datasets.encoding import Encoding, moments
from airloom_core.datasets.file_form import FileForm
from airloom_core.datasets.held_out import same_owners
from airloom_core.datasets.raw import Raw
from airloom_core.datasets.samples import Samples
from airloom_core.datasets.splits import fair_order, training_rows
from airloom_core.errors import BadInput
from airloom_core.files import limits
from airloom_core.scenario.data import Data
from airloom_core.scenario.schema import Scenario
from airloom_core.tables import Table


def load_own(path: Path, scenario: Scenario) -> Dataset:
    data = scenario.data
    main, test = sources.read_rows(path, data)
    notes = [note for raw in (main, test) if raw and isinstance(raw.x, Table) for note in raw.x.notes]
    main = _labelled(main, notes)
    test = test and _labelled(test, notes)
    if test and _form(test) != _form(main):
        raise BadInput(
            f"{data.test_path or path}: test and training data differ in shape or type; match them"
        )

    classes, y = _targets(np.concatenate([main.y, test.y]) if test else main.y, main, data, notes)
    owners = None if main.owners is None else labels.numbered(main.owners)[1]
    groups = owners if owners is not None else y[: len(main.y)] if classes else np.zeros(len(main.y))
    train, validation, held = _split(groups, test is not None, scenario, notes)
    if classes and test and data.unseen_labels == "refuse":
        _check_test_labels(classes, y[: len(main.y)], y[len(main.y) :], data.test_path or path)
    if classes and (unseen := labels.unseen(classes, y[train], y[len(main.y) :] if test else y[held])):
        notes.append(f"{unseen}.")

    x = _rows(main.x, train)
    encoding = tabular.fit_columns(x, data, notes) if isinstance(x, Table) else _fit_array(x, data, notes)
    encoding = replace(encoding, classes=classes)
    if not classes:
        encoding, y = _scaled_targets(encoding, y, train, data, notes)

    def held_out(rows: Array | Table, targets: Array, split: str) -> Samples:
        if isinstance(rows, Table):
            notes.extend(tabular.held_out_notes(rows, encoding, split))
        return _samples(rows, targets, encoding)

    test_x, test_y = (test.x, y[len(main.y) :]) if test else (_rows(main.x, held), y[held])
    test_owners = None if owners is None else owners[held]
    if test:
        test_owners = same_owners(owners, test.owners) if test.has_class_numbers else None
    return Dataset(
        train=_samples(x, y[train], encoding),
        test=held_out(test_x, test_y, "test"),
        validation=held_out(_rows(main.x, validation), y[validation], "validation")
        if len(validation)
        else None,
        classes=classes,
        image_shape=x.shape[1:] if isinstance(x, np.ndarray) and x.ndim > 2 else None,
        owners=None if owners is None else owners[train],
        test_owners=test_owners,
        validation_owners=None if owners is None else owners[validation],
        notes=tuple(notes),
        fitted=encoding,
    )


def _check_test_labels(classes: tuple[str, ...], known: IntArray, tested: IntArray, path: Path) -> None:
    if unseen := labels.unseen(classes, known, tested):
        raise BadInput(f'{path}: {unseen}; write them alike, or set data.unseen_labels = "keep"')


def _form(raw: Raw) -> object:
    x = None if isinstance(raw.x, Table) else (raw.x.shape[1:], raw.x.dtype == np.uint8)
    return x, raw.y.shape[1:], raw.y.dtype.kind in "UO"


def _rows(x: Array | Table, rows: Array) -> Array | Table:
    if isinstance(x, Table):
        return x.take(rows)
    return x if np.array_equal(rows, np.arange(len(x))) else x[rows]


def _labelled(raw: Raw, notes: list[str]) -> Raw:
    rows = np.flatnonzero(labels.present(raw.y))
    if len(rows) == len(raw.y):
        return raw
    if not len(rows):
        raise BadInput("data.label: no row has a label; name another column")
    notes.append(f"Rows without a label are dropped: {len(raw.y) - len(rows):,} of {len(raw.y):,}.")
    return replace(
        raw, x=_rows(raw.x, rows), y=raw.y[rows], owners=None if raw.owners is None else raw.owners[rows]
    )


def _targets(y: Array, training: Raw, data: Data, notes: list[str]) -> tuple[tuple[str, ...], Array]:
    """The classes and each row's number, or no classes and (rows, outputs) of numbers."""
    if data.task != "regression":
        given_axes = y.ndim
        y = labels.without_one_hot(y)
        column = tabular.label_names(data)[0] if isinstance(training.x, Table) else None
        has_class_numbers = training.has_class_numbers or y.ndim < given_axes
        if data.task or labels.look_like_classes(y, column, has_class_numbers):
            classes, codes = labels.classes_of(y)
            if not data.task and y.dtype.kind not in "UO":
                notes.append(
                    f"The labels are taken as {len(classes):,} classes; data.task decides otherwise."
                )
            return classes, codes
        notes.append("The labels are taken as numbers to predict; data.task decides otherwise.")
    if y.dtype.kind in "UO":
        raise BadInput("data.task: regression needs numbers, and the labels are text; use classification")
    limits.check("data.label", "outputs", y[0].size, limits.MAX_CLASSES)
    return (), y.reshape(len(y), -1).astype(np.float64)


def _split(groups: Array, has_test: bool, scenario: Scenario, notes: list[str]) -> list[IntArray]:
    """Training, validation and test rows."""
    rows = len(groups)
    tests = 0 if has_test else max(1, round(scenario.data.test_share * rows))
    if tests >= rows:
        raise BadInput(f"data.path: {rows:,} rows are too few to train and test on; add more")
    if tests:
        notes.append(f"{tests:,} of {rows:,} rows are held out for testing, the same under every seed.")
    kept = training_rows(rows - tests, scenario)
    return [np.sort(part) for part in np.split(fair_order(groups), [kept, rows - tests])]


def _fit_array(x: Array, data: Data, notes: list[str]) -> Encoding:
    flat = x.reshape(len(x), -1)
    form = FileForm(features_array=data.features_array, image_shape=x.shape[1:] if x.ndim > 2 else ())
    encoding = Encoding(flat.shape[1], form=form)
    limits.check("data.path", "features", encoding.features, limits.MAX_FEATURES)
    if data.scaling == "none":
        return encoding
    if data.scaling == "auto" and flat.min() >= 0:  # a NaN fails this test
        if flat.max() <= 1:
            notes.append("Features lie within 0..1 and are kept as they are.")
            return encoding
        if x.dtype == np.uint8:
            notes.append("Features are bytes, and are divided by 255.")
            return replace(encoding, pixel_scale=1 / 255)
    limits.check("data.path", "bytes of features", 4 * x.size, limits.MAX_ARRAY_BYTES)
    notes.append("Features are standardised to mean 0 and variance 1 on the training rows.")
    centre, spread = moments(flat)
    if missing := int(np.isnan(flat).sum()):
        notes.append(f"Missing values ({missing:,} in training) become their feature's mean.")
    return replace(encoding, centre=centre, spread=spread)


def _scaled_targets(
    encoding: Encoding, y: Array, train: IntArray, data: Data, notes: list[str]
) -> tuple[Encoding, Array]:
    centre, spread = ((), ()) if data.scaling == "none" else moments(y[train])
    if centre:
        notes.append("Labels are standardised on the training rows: the loss is in units of their variance.")
    scaled = Encoding(y.shape[1], centre=centre, spread=spread).standardised(y)
    return replace(encoding, target_centre=centre, target_spread=spread), scaled


def _samples(x: Array | Table, y: Array, encoding: Encoding) -> Samples:
    if isinstance(x, Table):
        return Samples(encoding.encode(x), y)
    flat = x.reshape(len(x), -1)
    if x.dtype == np.uint8 and not encoding.centre:
        return Samples(flat, y, encoding.pixel_scale)
    features = np.empty(flat.shape, np.float32)
    step = 1 + 1_000_000 // encoding.features
    for start in range(0, len(flat), step):
        features[start : start + step] = encoding.standardised(flat[start : start + step])
    return Samples(features, y)
