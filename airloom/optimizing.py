"""Reading an energy problem from a file or mapping, and solving it."""

import json
import os
import reprlib
from collections.abc import Mapping
from dataclasses import fields
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import tomli

from airloom_core.errors import BadInput, suggest
from airloom_core.scenario.fleet import Devices
from airloom_core.scenario.radio import Channel
from airloom_core.scenario.relay import MAX_UAVS, Relay
from airloom_core.scenario.section import MAX_DEVICES
from airloom_core.scenario.twin import Twin
from ap_server.energy import Plan, Problem, solve
from ap_server.energy.problem import BY_UAV, checked

MAX_FILE_BYTES = 64 * 2**20
_KEYS = [field.name for field in fields(Problem)]
_OPTIONAL = [field.name for field in fields(Problem) if field.default is None]

ProblemSource = str | os.PathLike[str] | Mapping[str, Any]


def optimize(problem: ProblemSource, method: str = "optimal", continuous: bool = False) -> Plan:
    """The plan of least energy for a problem, given as a JSON or TOML file or as a mapping.

    `method` is `optimal`, `alternating`, `bs_only`, `uav_only`, `fixed_eta` or `max_power`, and for a shared
    band also `equal_bands` or `in_turn`. With `continuous`, local steps and rounds need not be whole. If no
    plan meets the deadline, the `Infeasible` error that is raised has `shortest_deadline_s` and `vehicle`.
    """
    return solve(read_problem(problem), method, continuous)


def read_problem(source: ProblemSource) -> Problem:
    """The problem in a file or mapping, bare or under a `problem` key, with a scenario's defaults."""
    if isinstance(source, Mapping):
        return _problem(source)
    path = Path(source).expanduser()
    try:
        return _problem(_parse(path))
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None


def _parse(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise BadInput(
                f"larger than {MAX_FILE_BYTES >> 20} MiB; write a list of equal values as one number"
            )
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise BadInput(f"{error.strerror}; give the path of a JSON or TOML file") from None
    except UnicodeDecodeError:
        raise BadInput("not UTF-8 text; save it as UTF-8") from None
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith("{")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats) if is_json else tomli.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"not valid {'JSON' if is_json else 'TOML'}: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise BadInput(f"{key}: given twice; keep one")
        table[key] = value
    return table


def _problem(table: Any) -> Problem:
    if isinstance(table, Mapping) and "problem" in table:
        for key in _KEYS:
            if key in table:
                raise BadInput(f"{key}: stands outside `problem`; move it inside")
        table = table["problem"]
    if not isinstance(table, Mapping):
        raise BadInput("expected one problem: a table with keys such as deadline_s and samples")
    for key in table:
        if key not in _KEYS:
            raise BadInput(f"{key}: no such key; {suggest(str(key), _KEYS)}")
    given = {
        key: _value(key, value) for key, value in table.items() if value is not None or key not in _OPTIONAL
    }
    devices = Devices.model_validate({})
    channel = Channel.model_validate({})
    twin = Twin()
    band = "total_bandwidth_hz" if "total_bandwidth_hz" in given else "bandwidth_hz"
    band_hz = checked(band, given.get(band, channel.bandwidth_hz))
    values: dict[str, Any] = {
        "a": twin.a,
        "v": twin.v,
        # A problem names no model to count cycles from, so this is the value in Pham's slides (2023).
        "cycles_per_sample": 7000.0,
        "kappa": devices.kappa,
        "f_max_hz": devices.cpu_hz,
        "p_max_w": devices.power_w,
        band: band_hz,
        "noise_w": channel.noise_w_per_hz * band_hz,
        "relay_delay_s": Relay().delay_s,
        "latency_s": 0.0,
        "extra_samples": 0.0,
    } | given
    if missing := [key for key in _KEYS if key not in values and key not in _OPTIONAL]:
        raise BadInput(
            f"{', '.join(missing)}: missing, with no default; add {'them' if missing[1:] else 'it'}"
        )
    return Problem(**values)


def _is_list(value: Any) -> bool:
    return not isinstance(value, str | bytes | Mapping) and np.iterable(value)


def _value(key: str, value: Any) -> Any:
    """A number, a list with one for each vehicle or, where the key allows it, such a list for each UAV."""
    if key not in BY_UAV or not _is_list(value):
        return _numbers(key, value)
    items = list(value)
    if not (items and _is_list(items[0])):
        return _numbers(key, items)
    if len(items) > MAX_UAVS:
        raise BadInput(f"{key}: {len(items):,} rows; give one for each UAV, and at most {MAX_UAVS}")
    rows = [_numbers(f"{key}[{uav}]", row) for uav, row in enumerate(items)]
    for uav, row in enumerate(rows):
        if np.shape(row) != np.shape(rows[0]):
            raise BadInput(f"{key}[{uav}]: not a list as long as {key}[0]; give one number for each vehicle")
    return np.array(rows)


def _numbers(key: str, value: Any) -> Any:
    """`value` as floats. Text and truth values are refused, which numpy would quietly convert."""
    listed = _is_list(value)
    items = list(value) if listed else [value]
    if len(items) > MAX_DEVICES:
        raise BadInput(f"{key}: {len(items):,} vehicles; give at most {MAX_DEVICES:,}")
    wrong = {kind for kind in set(map(type, items)) if kind is bool or not issubclass(kind, Real)}
    if wrong:
        index = next(index for index, item in enumerate(items) if type(item) in wrong)
        where = f"{key}[{index}]" if listed else key
        raise BadInput(
            f"{where}: {reprlib.repr(items[index])} is not a number; give one, without quotes or units"
        )
    try:
        return np.array(items, dtype=float) if listed else float(value)
    except OverflowError:
        raise BadInput(f"{key}: the number is too large; check its unit") from None
