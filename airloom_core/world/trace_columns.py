"""What the columns of a measured SNR trace mean. Where a file leaves doubt, the error names a key."""

import numpy as np

from airloom_core.arrays import FloatArray, IntArray
from airloom_core.errors import BadInput
from airloom_core.scenario.radio import Channel
from airloom_core.tables import HeaderInDoubt, Table, read_table
from airloom_core.world.timestamps import TIME_WORDS, words

MAX_SNR_DB = 200
_HIGHEST_LIKELY_DB = 60
_SNR_WORDS = {"snr", "sinr", "snrdb", "sinrdb", "rssnr"}
_LINEAR_WORDS = {"linear", "lin"}
_DEVICE_NAMES = {name + suffix for name in ("device", "vehicle", "ue") for suffix in ("", "id")}
_DEVICE_WORDS = _DEVICE_NAMES | {
    name + suffix
    for name in (
        "",
        "rnti",
        "imei",
        "node",
        "user",
        "client",
        "terminal",
        "sta",
        "car",
        "link",
        "receiver",
        "rx",
    )
    for suffix in ("", "id")
}


def read_trace(channel: Channel) -> Table:
    """A file without names is read if the scenario gives the numbers of its columns."""
    assert channel.trace is not None
    try:
        return read_table(channel.trace)
    except HeaderInDoubt as doubt:
        if (channel.trace_column or "").isdecimal() and (channel.trace_time_column or "").isdecimal():
            return read_table(channel.trace, header=False)
        raise BadInput(
            f"{doubt}, or set channel.trace_time_column and channel.trace_column to the columns' numbers, "
            'such as "1" and "2"'
        ) from None


def choose(table: Table, found: list[str], key: str) -> BadInput:
    what = "several columns" if found else "no column"
    names = ", ".join(found or table.names)[:300]
    return BadInput(f"{table.source}: {what} could be channel.{key}; set it to one of {names}")


def snr_columns(table: Table, channel: Channel) -> list[str]:
    """The one SNR column, or those whose names differ only by a device's number."""
    if channel.trace_column:
        return [table.find(channel.trace_column)]
    found = [name for name in table.names if _SNR_WORDS.intersection(words(name))]
    if len(found) == 1:
        return found
    stems = {tuple(word for word in words(name) if not word.isdecimal()) for name in found}
    numbers = {name: tuple(int(word[:18]) for word in words(name) if word.isdecimal()) for name in found}
    numbered = all(numbers.values()) and len(set(numbers.values())) == len(found)
    if len(stems) != 1 or not numbered or table.repeated.keys() & found:
        raise choose(table, found, "trace_column")
    return sorted(found, key=numbers.__getitem__)


def time_column(table: Table, channel: Channel) -> str:
    if channel.trace_time_column:
        return table.find(channel.trace_time_column)
    found = [name for name in table.names if TIME_WORDS.intersection(words(name))]
    found = found or [name for name in table.names if "date" in words(name)]
    if len(found) != 1:
        raise choose(table, found, "trace_time_column")
    return found[0]


def snr_in_db(table: Table, columns: list[str], unit: str | None) -> FloatArray:
    """(columns, rows), with NaN in the gaps. No signal at all is the lowest SNR, and +∞ is a gap."""
    values = np.array([table.numbers(column, infinite=True) for column in columns])
    values[values == np.inf] = np.nan

    def refuse(wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            raise BadInput(f"{table.source}, line {table.lines[wrong.any(axis=0).argmax()]}: {problem}")

    if (unit or _snr_unit(table, columns[0], values)) == "linear":
        refuse(values < 0, 'a ratio cannot be negative; if it is in dB, set channel.trace_unit = "db"')
        with np.errstate(divide="ignore"):
            values = np.maximum(10 * np.log10(values), -MAX_SNR_DB)
    values[values == -np.inf] = -MAX_SNR_DB
    refuse(
        np.abs(values) > MAX_SNR_DB,
        f"an SNR beyond ±{MAX_SNR_DB} dB; leave a missing one empty, or for plain ratios set "
        'channel.trace_unit = "linear"',
    )
    return values


def _snr_unit(table: Table, column: str, values: FloatArray) -> str:
    said = {*words(column), *words(table.unit(column))}
    if said & _LINEAR_WORDS:
        return "linear"
    if any(word.endswith("db") for word in said) or (values < 0).any() or (values > MAX_SNR_DB).any():
        return "db"  # a value above MAX_SNR_DB is refused later, with its line number
    if "sinr" in said or (values > _HIGHEST_LIKELY_DB).any():  # ns-3 writes `sinr` as a ratio
        raise BadInput(
            f"{table.source}: column {column} has no unit and no negative value, so it may be in dB or a "
            'plain ratio; set channel.trace_unit to "db" or "linear"'
        )
    return "db"


def usual_device_column(table: Table) -> str | None:
    return next((name for name in table.names if "".join(words(name)) in _DEVICE_NAMES), None)


def device_column(table: Table, channel: Channel, others: list[str], ticks: IntArray) -> str | None:
    """The column that says whose a row is. `others` are the time and SNR columns, and `ticks` the times."""
    if channel.trace_device_column is not None:
        return table.find(channel.trace_device_column) if channel.trace_device_column else None
    if column := usual_device_column(table):
        return column
    if len(others) > 2:  # each device has an SNR column
        return None
    if "imsi" in table:
        return table.find("imsi")
    times_repeat = 3 * len(np.unique(ticks)) <= 2 * len(ticks)
    suspects = [
        name
        for name in table.names
        if name not in others
        and (times_repeat or "".join(words(name)) in _DEVICE_WORDS)
        and 1 < len(set(table.text(name))) < len(table)
    ]
    if suspects:
        raise BadInput(
            f"{table.source}: the rows may be those of several receivers; set channel.trace_device_column to "
            f'the column that tells them apart ({", ".join(suspects)[:300]}), or to "" if there is one receiver'
        )
    return None


def series_of_rows(table: Table, column: str | None) -> tuple[IntArray, list[str]]:
    """Each row's place among the device column's values, which sort as people expect: 2 before 10."""
    if column is None:
        return np.zeros(len(table), np.int64), []
    cells = table.text(column)
    if "" in cells:
        raise BadInput(f"{table.source}, line {table.lines[cells.index('')]}: no {column}; fill it in")
    names = sorted(set(cells), key=lambda name: ([word.zfill(20) for word in words(name)], name))
    places = {name: place for place, name in enumerate(names)}
    return np.array([places[cell] for cell in cells]), [f"{column} {name}" for name in names]
