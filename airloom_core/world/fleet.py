"""Each device's hardware and given place, from the scenario's numbers, lists, distributions and table."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import ValidationError

from airloom_core.arrays import FloatArray
from airloom_core.errors import BadInput
from airloom_core.randomness import Purpose, uniform
from airloom_core.scenario.files import broken_rule
from airloom_core.scenario.fleet import Devices
from airloom_core.scenario.per_device import Distribution
from airloom_core.scenario.schema import Scenario
from airloom_core.tables import Table, read_table

HARDWARE = ("cpu_hz", "power_w", "cycles_per_sample", "kappa", "battery_j")
"""The order keys each one's draws."""
_COLUMNS = (*HARDWARE, "x_m", "y_m")
_FARTHEST_M = 1e8


@dataclass(frozen=True)
class Fleet:
    """Read-only arrays with an entry for every device."""

    cpu_hz: FloatArray
    power_w: FloatArray
    cycles_per_sample: FloatArray
    kappa: FloatArray
    battery_j: FloatArray
    """The charge at the start of the run; infinite for a device without a battery."""
    xy_m: FloatArray | None
    """(K, 2), if the places are given."""

    @classmethod
    def of(cls, scenario: Scenario) -> Self:
        devices, places = scenario.devices, scenario.mobility.positions_m
        table = read_devices(devices.table) if devices.table else {}
        if (rows := max(map(len, table.values()), default=devices.count)) != devices.count:
            raise BadInput(f"devices.table has {rows} rows, but devices.count is {devices.count}")
        if places and len(places) != devices.count:
            raise BadInput(
                f"mobility.positions_m has {len(places)} places, but devices.count is {devices.count}"
            )
        hardware = {}
        for draw, name in enumerate(HARDWARE):
            values = _for_each_device(scenario, name, draw)
            hardware[name] = np.where(np.isnan(table[name]), values, table[name]) if name in table else values
            hardware[name].flags.writeable = False
        if "x_m" not in table:
            return cls(**hardware, xy_m=np.array(places, float) if places else None)
        if places or scenario.mobility.trace:
            other = "mobility.positions_m" if places else "mobility.trace"
            raise BadInput(f"devices.table has x_m and y_m, and {other} is set too; keep one of them")
        return cls(**hardware, xy_m=np.column_stack([table["x_m"], table["y_m"]]))


def _for_each_device(scenario: Scenario, name: str, draw: int) -> FloatArray:
    given = getattr(scenario.devices, name)
    count = scenario.devices.count
    if given is None:
        return np.full(count, np.inf if name == "battery_j" else np.nan)
    if not isinstance(given, Distribution):
        return np.full(count, given, float)
    return given.at(uniform(scenario.seed, Purpose.HARDWARE, np.arange(count), draw=draw))


def read_devices(path: Path) -> dict[str, FloatArray]:
    """The columns of `devices.table`, in device order. NaN is an empty cell, which leaves the key's value."""
    try:
        table = read_table(path)
        names = {re.sub(r"\W+", "_", name.lower()).strip("_"): name for name in table.names}
        for name in names.keys() - {*_COLUMNS, "device"}:
            if close := get_close_matches(name, _COLUMNS, n=1, cutoff=0.55):
                raise BadInput(f"{path}: no such column as {names[name]}; did you mean {close[0]}?")
        columns = {
            name: _numbers(table, names[name], infinite=name == "battery_j")
            for name in _COLUMNS
            if name in names
        }
        if not columns:
            raise BadInput(f"{path} has none of the columns {', '.join(_COLUMNS)}")
        _check_values(path, columns)
        if "device" not in names:
            return columns
        numbers = table.numbers(names["device"])
        if not np.array_equal(np.sort(numbers), np.arange(len(numbers))):
            raise BadInput(f"{path}: the column device must hold each of 0 to {len(numbers) - 1} once")
        return {name: values[numbers.argsort()] for name, values in columns.items()}
    except BadInput as error:
        raise BadInput(f"devices.table: {error}") from None


def _numbers(table: Table, name: str, *, infinite: bool) -> FloatArray:
    """A spreadsheet's error, such as #DIV/0!, must not pass for an empty cell."""
    for line, cell in zip(table.lines, table.text(name), strict=True):
        if cell.startswith("#"):
            raise BadInput(
                f"{table.source}, line {line}: {name} is {cell[:40]}; correct it, or leave the cell empty"
            )
    return table.numbers(name, infinite)


def _check_values(path: Path, columns: dict[str, FloatArray]) -> None:
    places = [columns.get(name) for name in ("x_m", "y_m") if {"x_m", "y_m"} & columns.keys()]
    if any(values is None or not (np.abs(values) <= _FARTHEST_M).all() for values in places):
        raise BadInput(f"{path}: give both x_m and y_m, in metres, for every device")
    for name in columns.keys() & HARDWARE:
        given = columns[name][columns[name] < np.inf]
        for value in (given.min(), given.max()) if given.size else ():
            try:
                Devices.model_validate({name: float(value)})
            except ValidationError as error:
                rule = broken_rule(error.errors()[0])
                raise BadInput(f"{path}: {name} is {value:g} in one row, but {rule}") from None
