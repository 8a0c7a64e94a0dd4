"""Measured SNR, replayed from a table."""

import numpy as np

from airloom_core.arrays import FloatArray, IntArray
from airloom_core.errors import BadInput
from airloom_core.scenario.radio import Channel
from airloom_core.tables import Table
from airloom_core.world import trace_columns
from airloom_core.world.timestamps import elapsed_s

MAX_SPAN_S = 366 * 86_400
_TICKS_PER_S = 10**6


class SnrTrace:
    """One or several series of SNR over a common period, which repeats.

    Device k follows series k mod S. Devices that share a series start evenly spread over the period.
    """

    def __init__(self, channel: Channel, count: int) -> None:
        try:
            self._load(trace_columns.read_trace(channel), channel, count)
        except BadInput as error:
            raise BadInput(f"channel.trace: {error}") from None

    def _load(self, table: Table, channel: Channel, count: int) -> None:
        self._left_out = table.notes
        columns = trace_columns.snr_columns(table, channel)
        snr_db = trace_columns.snr_in_db(table, columns, channel.trace_unit)
        time_column = trace_columns.time_column(table, channel)
        times_s = elapsed_s(table, time_column, channel.trace_time_unit)
        if not times_s.max() <= MAX_SPAN_S:
            raise BadInput(
                f"{table.source}: the times span over a year; check channel.trace_time_unit, or split the file"
            )
        ticks = np.rint(times_s * _TICKS_PER_S).astype(np.int64)
        steps = np.diff(np.unique(ticks))
        self._period = int(ticks.max() + (np.median(steps) if len(steps) else _TICKS_PER_S))

        device_column = trace_columns.device_column(table, channel, [time_column, *columns], ticks)
        series, names = trace_columns.series_of_rows(table, device_column)
        if names and len(columns) > 1:
            raise trace_columns.choose(table, columns, "trace_column")
        names = names or [f"column {column}" for column in columns]
        series = series + np.arange(len(columns))[:, None]
        used = min(len(names), count)
        kept = (series < used) & ~np.isnan(snr_db)
        measured = np.bincount(series[kept], minlength=used)
        if not measured.all():
            raise BadInput(f"{table.source}: {names[measured.argmin()]} has no SNR at all; add some")
        self._values = int((series < used).sum())
        self._gaps = self._values - int(kept.sum())
        self._unused = len(names) - used

        # The series lie end to end on one axis, so that one search serves every device.
        self._keys, group = np.unique((series * self._period + ticks)[kept], return_inverse=True)
        self._snr_db = np.bincount(group, snr_db[kept]) / np.bincount(group)
        self._repeats = len(group) - len(self._keys)
        turn, own = np.divmod(np.arange(count), used)
        self._origin = own * self._period
        self._first = self._keys.searchsorted(self._origin)
        self._head_start = self._period * turn // np.bincount(own)[own]
        self._shared = count > used

    def snr_db(self, time_s: float | FloatArray, devices: int | IntArray | None = None) -> FloatArray:
        """The last measurement of each device at each time, or its first where there is none before.

        `time_s` and `devices` broadcast against each other. `devices=None` stands for all K devices.
        """
        which = slice(None) if devices is None else devices
        whole_s, fraction_s = np.divmod(time_s, 1.0)
        # The remainder of whole floats is exact, and keeps a very late time within 64 bits.
        whole = np.fmod(np.fmod(whole_s, self._period) * _TICKS_PER_S, self._period).astype(np.int64)
        now = whole + np.rint(fraction_s * _TICKS_PER_S).astype(np.int64)
        ticks = (now + self._head_start[which]) % self._period
        last = self._keys.searchsorted(self._origin[which] + ticks, "right") - 1
        return self._snr_db[np.maximum(last, self._first[which])]  # type: ignore[no-any-return]

    def notes(self, time_s: float) -> list[str]:
        period_s = self._period / _TICKS_PER_S
        notes = {
            f"The SNR trace lacks {self._gaps:,} of {self._values:,} values; each gap holds the last "
            "measurement.": self._gaps,
            f"The SNR trace repeats a time in {self._repeats:,} values; those of one time were averaged "
            "in dB.": self._repeats,
            f"The SNR trace has {self._unused:,} more series than there are devices; they were not "
            "used.": self._unused,
            "Devices share the SNR trace: they start evenly spread over it, and wrap round.": self._shared,
            f"The SNR trace ended at {period_s:g} s and was repeated from its start.": time_s > period_s,
            f"The SNR trace lasts {period_s:g} s.": time_s <= period_s,
        }
        return [*self._left_out, *(note for note, applies in notes.items() if applies)]
