"""vehicles.csv: each vehicle's orders in each round, with the plan beside the meter."""

import numpy as np

from airloom_core.arrays import FloatArray, IntArray
from airloom_core.formats.records import route_of
from ap_server.engine.context import Context
from ap_server.engine.meter import Outcome
from ap_server.engine.orders import Orders
from ap_server.engine.timeline import Timeline

COSTS = ("compute_s", "radio_s", "compute_j", "radio_j")
COLUMNS = (
    *("round", "device", "status", "x_m", "y_m", "route", "cpu_hz", "power_w", "bandwidth_hz"),
    *(f"planned_{cost}" for cost in COSTS),
    *COSTS,
)


class VehicleLedger:
    def __init__(self, context: Context) -> None:
        self._world = context.world
        self._table = context.records.table("vehicles", COLUMNS)

    def add(
        self, timeline: Timeline, in_reach: IntArray, orders: Orders, outcome: Outcome, planned: FloatArray
    ) -> None:
        """`planned` has a row for each of `COSTS`, and a column for every device."""
        count = len(outcome.delivered)
        ordered = orders.devices
        status = np.full(count, "out_of_reach")
        status[in_reach], status[ordered], status[outcome.delivered] = "unscheduled", "lost", "delivered"
        given = np.full((4, count), "", object)
        given[0, ordered] = [route_of(station) for station in orders.station.tolist()]
        given[1:, ordered] = orders.cpu_hz, orders.power_w, orders.bandwidth_hz
        # Only each vehicle's last upload counts, as an earlier one travels while the vehicle works on.
        delay_s = np.zeros(count)
        for transfers in timeline.transfers.values():
            delay_s[transfers["device"]] = transfers["delay_s"]
        xy_m = self._world.positions(outcome.start_s)
        columns = (
            np.full(count, outcome.round),
            np.arange(count),
            status,
            *np.where(np.isnan(xy_m), "", xy_m.round(2).astype(object)).T,
            *given,
            *planned,
            *(outcome.compute_s, outcome.radio_s + delay_s, outcome.compute_j, outcome.radio_j),
        )
        self._table.append(list(zip(*(column.tolist() for column in columns), strict=True)))
