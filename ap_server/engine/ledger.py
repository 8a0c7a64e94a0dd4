"""A federated round's outcome: for the controller, and as the rows of devices.csv."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from airloom_core.arrays import Array, BoolArray, FloatArray, IntArray
from airloom_core.formats.records import DeviceRow, RoundRow
from airloom_core.links.transfers import Status, ends_s
from ap_server.engine.context import Context
from ap_server.engine.meter import Costs, Outcome, costs_of_each, meter
from ap_server.engine.orders import Orders
from ap_server.engine.timeline import ROUTE_WORDS, STATUS_WORDS, Timeline

_WORDS = [*STATUS_WORDS, "unused"]
_UNUSED = len(STATUS_WORDS)


class Reported(NamedTuple):
    """The staleness and the reported losses of each job of a buffered round."""

    staleness: IntArray
    loss: FloatArray
    loss_rms: FloatArray


def outcome_of(
    timeline: Timeline, costs: Costs, devices: IntArray, contributors: IntArray, end_s: float
) -> Outcome:
    count = len(costs.compute_s)
    delivered = np.zeros(count, bool)
    arrival_s = np.full(count, math.nan)
    delivered[contributors] = True
    for transfers in timeline.transfers.values():
        arrival_s[transfers["device"]] = ends_s(transfers)
    arrival_s[~delivered] = math.nan
    return Outcome(
        round=timeline.round,
        start_s=timeline.start_s,
        duration_s=end_s - timeline.start_s,
        devices=devices,
        delivered=delivered,
        arrival_s=arrival_s,
        staleness=timeline.staleness * delivered,
        loss=timeline.loss,
        loss_rms=timeline.loss_rms,
        **costs._asdict(),
    )


def outcome_of_jobs(
    context: Context,
    round: int,
    start_s: float,
    jobs: Array,
    transfers: Array,
    used: BoolArray,
    reported: Reported,
) -> Outcome:
    """A buffered round's outcome. A device that delivered twice has both jobs' costs, and all else from the last."""
    count = len(context.samples)
    devices = jobs["device"]

    def for_every_device(values: Array | bool, otherwise: float | bool) -> Array:
        spread = np.full(count, otherwise)
        spread[devices[used]] = values[used] if isinstance(values, np.ndarray) else values
        return spread

    return Outcome(
        round=round,
        start_s=start_s,
        duration_s=context.events.now_s - start_s,
        devices=np.unique(devices),
        delivered=for_every_device(True, False),
        arrival_s=for_every_device(ends_s(transfers), math.nan),
        staleness=for_every_device(reported.staleness, 0),
        loss=for_every_device(reported.loss, math.nan),
        loss_rms=for_every_device(reported.loss_rms, math.nan),
        **meter(context.world.fleet, jobs, transfers)._asdict(),
    )


class LastOutcome:
    """What the next observation shows as `last`, in a form that a checkpoint can hold."""

    def __init__(self) -> None:
        self.outcome: Outcome | None = None

    def keep(self, outcome: Outcome, row: RoundRow) -> None:
        """A round without an evaluation shows the scores of the last one."""
        before = self.outcome or outcome
        self.outcome = replace(
            outcome,
            accuracy=before.accuracy if row.accuracy is None else row.accuracy,
            held_out_loss=before.held_out_loss if row.loss is None else row.loss,
        )

    def state(self) -> dict[str, Any] | None:
        return dict(vars(self.outcome)) if self.outcome else None

    def restore(self, state: dict[str, Any] | None) -> None:
        self.outcome = Outcome(**state) if state else None


class DeviceLedger:
    """Writes a row for each device that had orders, or that computed without any."""

    def __init__(self, context: Context) -> None:
        self._world = context.world
        self._table = context.records.table("devices", DeviceRow._fields)

    def add(
        self, timeline: Timeline, orders: Orders, outcome: Outcome, transfers: Array, began_s: FloatArray
    ) -> None:
        status = np.full(len(outcome.delivered), _UNUSED)
        status[transfers["device"]] = np.where(transfers["status"], transfers["status"], _UNUSED)
        status[outcome.delivered] = Status.DELIVERED
        devices = orders.devices
        given: list[list[Any]] = [
            [ROUTE_WORDS[station] for station in orders.station.tolist()],
            *(
                getattr(orders, name).tolist()
                for name in ("bandwidth_hz", "power_w", "cpu_hz", "local_steps")
            ),
        ]
        if np.count_nonzero(outcome.compute_s) > np.count_nonzero(outcome.compute_s[devices]):
            others = np.setdiff1d(np.flatnonzero(outcome.compute_s), devices)
            devices = np.append(devices, others)
            given = [column + [None] * len(others) for column in given]
        costs = Costs(
            outcome.compute_s[devices],
            outcome.radio_s[devices],
            outcome.compute_j[devices],
            outcome.radio_j[devices],
        )
        downlink_snr = (
            timeline.grant_columns["downlink_snr"][devices]
            if "downlink_snr" in timeline.grant_columns
            else None
        )
        self._write(
            outcome.round,
            devices,
            status[devices],
            given,
            costs,
            outcome.loss[devices],
            began_s[devices],
            downlink_snr,
        )

    def add_jobs(self, round: int, jobs: Array, transfers: Array, used: BoolArray, loss: FloatArray) -> None:
        """In a buffered round, a row for each job that has ended in it."""
        status = np.where(used | (transfers["status"] != Status.DELIVERED), transfers["status"], _UNUSED)
        given: list[list[Any]] = [
            [ROUTE_WORDS[station] for station in transfers["station"].tolist()],
            *(
                column.tolist()
                for column in (transfers["bandwidth_hz"], transfers["power_w"], jobs["cpu_hz"], jobs["steps"])
            ),
        ]
        costs = costs_of_each(self._world.fleet, jobs, transfers)
        self._write(round, jobs["device"], status, given, costs, loss, jobs["began_s"], jobs["downlink_snr"])

    def _write(
        self,
        round: int,
        devices: IntArray,
        status: IntArray,
        given: list[list[Any]],
        costs: Costs,
        loss: FloatArray,
        began_s: FloatArray,
        downlink_snr: FloatArray | None,
    ) -> None:
        columns = (
            [round] * len(devices),
            devices.tolist(),
            [_WORDS[number] for number in status.tolist()],
            *given,
            *(
                values.tolist()
                for values in (*costs, self._world.batteries.devices_j[devices], loss, began_s)
            ),
            [None] * len(devices) if downlink_snr is None else (10 * np.log10(downlink_snr)).tolist(),
        )
        self._table.append_plain(list(zip(*columns, strict=True)))
