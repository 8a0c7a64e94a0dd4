"""A table's columns as labels, owners and features."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from airloom_core.arrays import Array, FloatArray
from airloom_core.datasets.encoding import Column, Encoding, category, finite_numbers, moments
from airloom_core.datasets.file_form import FileForm
from airloom_core.datasets.raw import Raw
from airloom_core.errors import BadInput
from airloom_core.files import limits
from airloom_core.scenario.data import Data
from airloom_core.tables import HeaderInDoubt, Table, read_table
from airloom_core.tables.numbers import is_number
from airloom_core.tables.table import numbered_names

_ROW_NAME = re.compile(r"(?i:unnamed:? \d+|index|row|rownames|no\.?|#|(.*[ _])?id)|.*[a-z]I[dD]")
_MEASUREMENT = re.compile(r"[^\w\s]{0,2}(\d[\d.,]*)\s?[^\d\s]{0,12}")


def label_names(data: Data) -> list[str]:
    return [data.label] if isinstance(data.label, str) else data.label or []


def read_rows(path: Path, data: Data, training: Raw | None = None) -> Raw:
    """A table with its labels. A test table's labels are read as those of `training` were."""
    if training and isinstance(training.x, Table):
        table = _form_of(training.x, data).table(path, data.decimal)
    else:
        try:
            table = read_table(path, data.decimal, data.header, data.sheet)
        except HeaderInDoubt as doubt:
            raise BadInput(
                f"{doubt}, or set data.header: false calls the columns 1, 2 and so on, and true takes "
                "this row as the names"
            ) from None
    names = label_names(data)
    if not names:
        raise BadInput(f"data.label: name the column to predict, one of {', '.join(table.names)[:300]}")
    _refuse_copies_of_labels(table, data)
    labels: Array | None
    if len(names) > 1:
        labels = np.column_stack([finite_numbers(table, name) for name in names])
    elif training:
        labels = None if training.y.dtype == object else finite_numbers(table, names[0])
    else:
        labels = finite_numbers(table, names[0]) if data.task == "regression" else _numbers(table, names[0])
    if labels is None:
        labels = np.array(table.text(names[0]), object)
    owned = data.device_column and not training
    return Raw(table, labels, np.array(table.text(str(data.device_column)), object) if owned else None)


def _form_of(table: Table, data: Data) -> FileForm:
    has_names = data.header or list(table.names) != numbered_names(len(table.names))
    return FileForm(
        header=has_names,
        sheet=data.sheet,
        usual_decimal=table.decimal,
        unnamed_columns=0 if has_names else len(table.names),
        label_columns=tuple(map(table.find, label_names(data))),
    )


def _refuse_copies_of_labels(table: Table, data: Data) -> None:
    """As a feature, a second column with the label's name could give the label away."""
    labels = set(map(table.find, label_names(data)))
    ignored = {table.find(name) for name in data.ignore if name in table}
    for name, written in table.repeated.items():
        if {name, written} & labels and (copies := {name, written} - labels - ignored):
            raise BadInput(
                f"{table.source}: several columns are called {written!r}, as the label is; "
                f"rename the others, or list {copies.pop()} in data.ignore"
            )


def _numbers(table: Table, name: str) -> FloatArray | None:
    """None for a column of text. A slip among numbers is an error, not a reason to call them all text."""
    values, strays = table.parse(name)
    if not len(strays):
        return values
    text = table.text(name)
    numbers = values[~np.isnan(values)]
    distinct = len(np.unique(numbers))
    measured = distinct > 10 or (numbers != np.round(numbers)).any() or 20 * len(strays) < len(numbers)
    if measured and distinct > len({text[row] for row in strays}):
        try:
            return finite_numbers(table, name)
        except BadInput as error:
            raise BadInput(f"{error}, or list the column in data.ignore") from None
    return None


def fit_columns(table: Table, data: Data, notes: list[str]) -> Encoding:
    """Learn the encoding from the training rows alone."""
    taken = [*label_names(data), *data.ignore, *filter(None, [data.device_column])]
    left_out = {table.find(name) for name in taken}
    columns: list[Column] = []
    centre: list[float] = []
    spread: list[float] = []
    for name in (name for name in table.names if name not in left_out):
        values = _numbers(table, name)
        if values is None:
            if categories := _categories(table, name, notes):
                columns.append(Column(name, categories=categories))
                centre += [0.0] * len(categories)
                spread += [1.0] * len(categories)
        elif np.isnan(values).all():
            notes.append(f"Column {name} is dropped: it has no values.")
        elif _numbers_the_rows(name, values):
            notes.append(f"Column {name} is dropped: it numbers the rows.")
        else:
            (mean,), (deviation,) = moments(values[:, None])
            columns.append(Column(name, fill=mean))
            centre.append(mean)
            spread.append(deviation)
            if missing := int(np.isnan(values).sum()):
                kind = "missing or infinite" if len(table.parse(name)[1]) else "missing"
                notes.append(
                    f"Column {name}: {kind} values ({missing:,} in training) become the mean, {mean:g}."
                )
    if not columns:
        raise BadInput(
            f"{table.source}: no column is left to learn from; check data.ignore and the separator"
        )
    fix = f"list {max(columns, key=lambda column: column.width).name} or other columns in data.ignore"
    limits.check(table.source, "features", len(centre), limits.MAX_FEATURES, fix)
    limits.check(table.source, "bytes of features", 4 * len(centre) * len(table), limits.MAX_ARRAY_BYTES, fix)
    encoding = Encoding(len(centre), columns=tuple(columns), decimal=data.decimal, form=_form_of(table, data))
    if data.scaling == "none":
        return encoding
    if not all(column.categories for column in columns):
        notes.append("Numeric columns are standardised to mean 0 and variance 1 on the training rows.")
    return replace(encoding, centre=tuple(centre), spread=tuple(spread))


def held_out_notes(table: Table, encoding: Encoding, split: str) -> list[str]:
    """What test or validation rows lack."""
    lacking = []
    for column in encoding.columns:
        gaps = (
            ~column.encode(table).any(axis=1)
            if column.categories
            else np.isnan(finite_numbers(table, column.name))
        )
        if gaps.any():
            lacking.append(f"{column.name} ({gaps.sum():,})")
    rule = "become the training mean, or all zeros for text"
    return [f"Missing or unknown values in the {split} rows {rule}: {', '.join(lacking)}."] if lacking else []


def _numbers_the_rows(name: str, values: FloatArray) -> bool:
    """An index would give away the label of a sorted file."""
    named = _ROW_NAME.fullmatch(name)
    return bool(named and (values == np.round(values)).all() and len(np.unique(values)) == len(values))


def _is_measurement(text: str) -> bool:
    """A number, perhaps with a unit. A dotted date, a version or an address is none."""
    match = _MEASUREMENT.fullmatch(text)
    return bool(match and is_number(match[1]))


def _categories(table: Table, name: str, notes: list[str]) -> tuple[str, ...]:
    texts = [text for text in table.text(name) if text]
    categories = tuple(sorted(set(map(category, set(texts)))))
    if len(categories) > 20 and all(map(_is_measurement, categories)):
        raise BadInput(
            f"{table.source}: column {name} holds numbers in mixed units or forms, such as {texts[0]!r}; "
            "make them plain numbers, or list the column in data.ignore"
        )
    if len(categories) == len(texts) or len(categories) > max(20, len(texts) / 2):
        notes.append(f"Column {name} is dropped: it is text that seldom repeats, like a name or a date.")
        return ()
    missing = len(table) - len(texts)
    gaps = f"; missing values ({missing:,} in training) are all zeros" if missing else ""
    notes.append(f"Column {name} is one-hot encoded as {len(categories):,} features{gaps}.")
    return categories
