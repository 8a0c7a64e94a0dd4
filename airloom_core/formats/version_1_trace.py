"""The keys that make a stored run of format version 1 read its SNR trace as it did when it ran."""

from airloom_core.errors import BadInput
from airloom_core.scenario.radio import Channel
from airloom_core.world import trace_columns
from airloom_core.world.timestamps import unix_unit_s, words

_UNITS = {unit: unit for unit in ("s", "ms", "us", "ns", "min", "h", "days")}
_UNITS |= {"sec": "s", "seconds": "s", "millis": "ms", "milliseconds": "ms", "μs": "us"}
_UNITS |= {"minutes": "min", "hours": "h"}
"""The only words that version 1 took for a unit of time."""
_UNIX_UNITS = {1e-9: "ns", 1e-6: "us", 1e-3: "ms", 1.0: "s", None: "s"}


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
