"""A federated round's outcome: for the controller, and as the rows of devices.csv."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from airloom_core.arrays import Array, IntArray
from airloom_core.formats.records import DeviceRow, RoundRow, route_of
from airloom_core.links.transfers import Status, ends_s
from ap_server.engine.context import Context
from ap_server.engine.meter import Costs, Outcome
from ap_server.engine.orders import Orders
from ap_server.engine.timeline import STATUS_WORDS, Timeline


def outcome_of(timeline: Timeline, costs: Costs, devices: IntArray, heard: IntArray, end_s: float) -> Outcome:
    count = len(costs.compute_s)
    delivered, arrival_s = np.zeros(count, bool), np.full(count, math.nan)
    delivered[heard] = True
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
        staleness=np.zeros(count, np.int64),
        loss=timeline.loss,
        loss_rms=timeline.loss_rms,
        **costs._asdict(),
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
        self._world, self._table = context.world, context.records.table("devices", DeviceRow._fields)

    def add(self, orders: Orders, outcome: Outcome, transfers: Array) -> None:
        status = np.full(len(outcome.delivered), len(STATUS_WORDS))
        status[transfers["device"]] = transfers["status"]
        status[~outcome.delivered & (status == Status.DELIVERED)] = len(STATUS_WORDS)
        status[outcome.delivered] = Status.DELIVERED
        words, devices = [*STATUS_WORDS, "unused"], orders.devices
        given: list[list[Any]] = [
            [route_of(station) for station in orders.station.tolist()],
            *(
                getattr(orders, name).tolist()
                for name in ("bandwidth_hz", "power_w", "cpu_hz", "local_steps")
            ),
        ]
        if np.count_nonzero(outcome.compute_s) > np.count_nonzero(outcome.compute_s[devices]):
            others = np.setdiff1d(np.flatnonzero(outcome.compute_s), devices)
            devices, given = np.append(devices, others), [column + [None] * len(others) for column in given]
        measured = (outcome.compute_s, outcome.radio_s, outcome.compute_j, outcome.radio_j)
        perhaps = (self._world.batteries.devices_j, outcome.loss)
        columns = (
            [outcome.round] * len(devices),
            devices.tolist(),
            [words[number] for number in status[devices].tolist()],
            *given,
            *(values[devices].tolist() for values in measured),
            *(
                [value if value < math.inf else None for value in values[devices].tolist()]
                for values in perhaps
            ),
        )
        self._table.append(list(zip(*columns, strict=True)))
