"""What a scenario of format 1 meant where it said nothing, written out as keys."""

import json
import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from airloom_core.errors import BadInput

READING_KEYS = ("data.task", "data.header", "channel.trace_time_unit", "channel.trace_device_column")
"""Format 1 guessed what these say. Its runs may be given them, where this release asks instead of guessing."""

_FEW_CLASSES = 20
_DEVICE_COLUMN = re.compile("(device|vehicle|ue)(id)?")
_UNITS_READ_AS_SECONDS = re.compile("(m|u|n|milli|micro|nano)secs?|(micro|nano)(s|seconds?)|mins|minute|hrs?|hour")
_LEAST_UNIX_TIME_MS = 1e11


def pin_meaning(tables: dict[str, Any], folder: Path | None) -> None:
    keys = _Keys(tables)
    _pin_defaults_of_1(keys)
    _pin_methods_of_1(keys, centralized=tables.get("loop") == "centralized")
    _pin_reading_of_1(keys, folder)


class _Keys:
    """Dotted keys of tables that are not yet validated."""

    def __init__(self, tables: dict[str, Any]) -> None:
        self._tables = tables

    def __getitem__(self, key: str) -> Any:
        return self._table(key).get(key.partition(".")[2])

    def pin(self, key: str, value: Any) -> None:
        self._table(key).setdefault(key.partition(".")[2], value)

    def drop(self, key: str) -> None:
        self._table(key).pop(key.partition(".")[2], None)

    def _table(self, key: str) -> dict[str, Any]:
        table = self._tables.setdefault(key.partition(".")[0], {})
        return table if isinstance(table, dict) else {}


def _pin_defaults_of_1(keys: _Keys) -> None:
    keys.pin("devices.cycles_per_sample", 7000.0)
    keys.pin("channel.fading", "rayleigh")
    compressed = keys["compression.method"] not in (None, "none")
    if keys["training.algorithm"] == "scaffold" and (
        compressed or keys["channel.uplink"] in ("analog", "aircomp")
    ):
        keys.pin("training.forgetting", 0.1)


def _pin_methods_of_1(keys: _Keys, *, centralized: bool) -> None:
    """In format 1, no key implied its method."""
    keys.pin("training.algorithm", "fedavg")
    keys.pin("scheduling.policy", "all")
    keys.pin("aggregation.rule", "mean")
    keys.pin("compression.method", "none")
    keys.pin("channel.uplink", "digital")
    if centralized:
        keys.pin("allocation.policy", "importance")
    elif keys["model.kind"] is None:
        keys.drop("model.hidden")
        keys.drop("model.c")
    if keys["data.partition"] is None:
        for key in ("data.alpha", "data.shards_per_device", "data.classes_per_device"):
            keys.drop(key)


def _pin_reading_of_1(keys: _Keys, folder: Path | None) -> None:
    if keys["channel.trace"]:
        keys.pin("channel.trace_unit", "db")
        with suppress(BadInput, OSError):  # the run says what is wrong with the file
            _pin_trace_columns(keys, (folder or Path()) / Path(str(keys["channel.trace"])).expanduser())
    if keys["data.path"]:
        keys.pin("data.unseen_labels", "keep")
        if keys["data.label"] and not str(keys["data.path"]).lower().endswith(".npz"):
            keys.pin("data.header", True)
        if folder and _classes_of_model(folder) > _FEW_CLASSES:  # format 1 took counts for classes
            keys.pin("data.task", "classification")


def _pin_trace_columns(keys: _Keys, path: Path) -> None:
    from airloom_core.tables import read_table, words

    table = read_table(path)
    if not any(_DEVICE_COLUMN.fullmatch("".join(words(name))) for name in table.names):
        keys.pin("channel.trace_device_column", "")
    given = keys["channel.trace_time_column"]
    times = [table.find(str(given))] if given else [name for name in table.names if "time" in "".join(words(name))]
    misread = len(times) == 1 and any(map(_UNITS_READ_AS_SECONDS.fullmatch, words(times[0])))
    if misread and table.numbers(times[0]).min() < _LEAST_UNIX_TIME_MS:
        keys.pin("channel.trace_time_unit", "s")


def _classes_of_model(folder: Path) -> int:
    with (
        suppress(OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile),
        (folder / "model.npz").open("rb") as file,
        np.load(file) as model,
    ):
        return len(json.loads(model["about"].item())["classes"])
    return 0
