"""A table's column of times, as seconds since the earliest."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import numpy as np

from airloom_core.arrays import FloatArray
from airloom_core.errors import BadInput
from airloom_core.tables import Table

TIME_WORDS = {"time", "timestamp", "datetime", "t", "seconds", "elapsed"}
_SPELLINGS = {
    1e-9: "ns nsec nsecs nano nanos nanosec nanosecs nanosecond nanoseconds",
    1e-6: "us μs usec usecs μsec micro micros microsec microsecs microsecond microseconds",
    1e-3: "ms msec msecs milli millis millisec millisecs millisecond milliseconds",
    1.0: "s sec secs second seconds",
    60.0: "min mins minute minutes",
    3600.0: "h hr hrs hour hours",
    86_400.0: "days",
}
_UNITS_S = {word: unit_s for unit_s, spellings in _SPELLINGS.items() for word in spellings.split()}
_NOT_UNITS = TIME_WORDS | {"sim", "simulation", "stamp", "unix", "epoch", "utc", "rel", "relative", "date"}
_JOINED_UNIT = re.compile(rf"(?:timestamp|time|t)({'|'.join(_UNITS_S.keys() - {'s'})})")
_CLOCK = re.compile(r"(\d{1,3})[:.](\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?\s*([ap]m)?", re.IGNORECASE)
_DATED = re.compile(r"(\d{1,4})[-./](\d\d?)[-./](\d{1,4})(?:,?[\s_T]+(.+))?")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED_MONTH = re.compile(r"(?:(\d\d?)\.?[-\s/]([a-z]{3,9})|([a-z]{3,9})\.? (\d\d?))\W+(\d{4}|\d\d),? (.+)")
_DAY_S = 86_400.0


def words(name: str) -> list[str]:
    """The words and numbers in a column's name, in lower case."""
    return re.findall(r"[^\W\d_]+|\d+", name.casefold())


def elapsed_s(table: Table, column: str, unit: str | None) -> FloatArray:
    """`unit` is that of numbers, if the scenario states it."""
    values, strays = table.parse(column)
    if 2 * len(strays) > len(table):
        return _from_text(table, column)
    values = table.numbers(column)
    if np.isnan(values).any():
        raise _no_time(table, column, int(np.isnan(values).argmax()))
    unit_s = _UNITS_S[unit] if unit else _unit_s(table, column, values)
    return (values - values.min()) * unit_s  # type: ignore[no-any-return]


def unix_unit_s(values: FloatArray) -> float | None:
    """Unix time shows its unit by its size."""
    return next((unit_s for unit_s in (1e-9, 1e-6, 1e-3, 1.0) if values.min() * unit_s > 1e8), None)


def _unit_s(table: Table, column: str, values: FloatArray) -> float:
    """The unit in the column's name, or below it. A word that is not understood may be a unit too."""
    said = [*words(column), *words(table.unit(column))]
    said = [match[1] if (match := _JOINED_UNIT.fullmatch(word)) else word for word in said]
    name_says_nothing = column.isdecimal() or (len(column) == 1 and column.casefold() not in _UNITS_S)
    if name_says_nothing:
        said = said[len(words(column)) :]
    stated = {_UNITS_S[word] for word in said if word in _UNITS_S}
    understood = all(word in _NOT_UNITS for word in said)
    has_factor = any(word.isdecimal() for word in said)  # as in time_100ms
    if len(stated) == 1 and not has_factor:
        return stated.pop()
    if not stated and (unit_s := unix_unit_s(values)):
        return unit_s
    if not stated and _like_spreadsheet_dates(values):
        raise BadInput(
            f"{table.source}: column {column} may hold seconds or a spreadsheet's days; "
            "call it time_s or time_days, or set channel.trace_time_unit"
        )
    if stated or not understood:
        raise BadInput(
            f"{table.source}: the unit of column {column} is not clear; set channel.trace_time_unit "
            "to s, ms, us, ns, min, h or days"
        )
    return 1.0


def _like_spreadsheet_dates(values: FloatArray) -> bool:
    """Spreadsheets count days from 1900, so measurements come at tiny fractions of a unit."""
    steps = np.diff(np.unique(values))
    return bool(len(steps) and values.min() > 30_000 and values.max() < 70_000 and np.median(steps) < 0.05)


def _no_time(table: Table, column: str, row: int) -> BadInput:
    return BadInput(
        f"{table.source}, line {table.lines[row]}: {table.text(column)[row][:40]!r} in column {column} "
        "is not a time; write seconds, or a date and time such as 2019-12-14T10:16:30"
    )


def _clock(text: str) -> float:
    match = _CLOCK.fullmatch(text)
    if not match:
        raise ValueError(text)
    hour = int(match[1])
    minute = int(match[2])
    second = float((match[3] or "0").replace(",", "."))
    if minute > 59 or second > 60:
        raise ValueError(text)
    if match[4]:
        hour = hour % 12 + 12 * (match[4].lower() == "pm")
    return 3600 * hour + 60 * minute + second


def _dated(text: str, day_first: bool) -> float:
    match = _DATED.fullmatch(text)
    if not match:
        raise ValueError(text)
    year, month, day = map(int, match.groups()[:3])
    if len(match[1]) < 4:
        year, month, day = (day, month, year) if day_first else (day, year, month)
    midnight = datetime(year + 2000 * (year < 100), month, day, tzinfo=UTC)
    return midnight.timestamp() + _clock(match[4] or "0:00")


def _with_month_name(text: str) -> float:
    """14 Mar 2024, 14-Mar-24 or March 14, 2024, and a time. Not `strptime`, which follows the locale."""
    match = _NAMED_MONTH.fullmatch(text.lower())
    if not match:
        raise ValueError(text)
    month = 1 + _MONTHS.index((match[2] or match[3])[:3])
    return _dated(f"{match[1] or match[4]}/{month}/{match[5]} {match[6]}", day_first=True)


def _iso(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _from_text(table: Table, column: str) -> FloatArray:
    """Every way to read the whole column must give the same intervals, so 01/02 needs no guess."""
    texts = table.text(column)
    if "date" in table and table.find("date") != column and _CLOCK.fullmatch(texts[0]):
        texts = [f"{date} {clock}" for date, clock in zip(table.text("date"), texts, strict=True)]
    readers: list[Callable[[str], float]] = [partial(_dated, day_first=first) for first in (True, False)]
    readings: list[FloatArray] = []
    furthest = 0
    for read in (_iso, _clock, _with_month_name, *readers):
        seconds: list[float] = []
        with suppress(ValueError):
            seconds.extend(map(read, texts))
        furthest = max(furthest, len(seconds))
        if len(seconds) == len(texts):
            values = np.array(seconds)
            if read is _clock:  # a fall of over half a day is midnight
                values[1:] += _DAY_S * np.cumsum(np.diff(values) < -_DAY_S / 2)
            readings.append(values - values.min())
            if read is _iso:
                break
    if not readings:
        raise _no_time(table, column, furthest)
    if not np.allclose(readings[0], readings[-1], rtol=0, atol=1e-3):
        raise BadInput(
            f"{table.source}: the dates in column {column} may have the day or the month first; "
            "write them as 2019-12-14T10:16:30"
        )
    return readings[0]
