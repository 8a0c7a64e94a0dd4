"""The keys that make a stored run of format version 1 read its data and its SNR trace as it did when it ran."""

import numpy as np

from airloom_core.datasets import labels, sources
from airloom_core.errors import BadInput
from airloom_core.scenario.data import Data
from airloom_core.scenario.radio import Channel
from airloom_core.world import trace_columns
from airloom_core.world.timestamps import unix_unit_s, words

_UNITS = {unit: unit for unit in ("s", "ms", "us", "ns", "min", "h", "days")}
_UNITS |= {"sec": "s", "seconds": "s", "millis": "ms", "milliseconds": "ms", "μs": "us"}
_UNITS |= {"minutes": "min", "hours": "h"}
"""The only words that version 1 took for a unit of time."""
_UNIX_UNITS = {1e-9: "ns", 1e-6: "us", 1e-3: "ms", 1.0: "s", None: "s"}


def data_keys(data: Data) -> dict[str, str | bool]:
    """Keys of `[data]`, for a scenario with a `data.path`. Unless it states its task, the labels are read."""
    keys: dict[str, str | bool] = {"header": True, "unseen_labels": "keep"}
    if data.task:
        return keys
    assert data.path is not None
    try:
        parts = sources.read_rows(data.path, data.model_copy(update=keys))
        y = np.concatenate([part.y[labels.present(part.y)] for part in parts if part])
    except (BadInput, ValueError):  # the files are gone or changed, so the run cannot resume
        return keys
    were_classes = labels.look_like_classes(labels.without_one_hot(y), None, has_class_numbers=True)
    return keys | {"task": "classification"} if were_classes else keys


def trace_keys(channel: Channel) -> dict[str, str]:
    """Keys of `[channel]`. If the trace is gone, the run cannot resume, and its unit alone is stated."""
    keys = {"trace_unit": "db"}
    try:
        table = trace_columns.read_trace(channel)
        column = trace_columns.time_column(table, channel)
        unit_by_size = _UNIX_UNITS[unix_unit_s(table.parse(column)[0])]
    except BadInput:
        return keys
    return keys | {
        "trace_time_unit": next((_UNITS[word] for word in words(column) if word in _UNITS), unit_by_size),
        "trace_device_column": trace_columns.usual_device_column(table) or "",
    }
