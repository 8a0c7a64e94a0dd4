"""vehicles.csv: each vehicle's orders in each round, with the plan beside the meter."""

import numpy as np

from airloom_core.arrays import BoolArray, FloatArray
from airloom_core.formats.records import ROUTES
from ap_server.loops.federated.round import Round
from ap_server.loops.loop import Setting

COSTS = ("compute_s", "radio_s", "compute_j", "radio_j")
COLUMNS = (
    *("round", "device", "status", "x_m", "y_m", "route", "cpu_hz", "power_w", "bandwidth_hz"),
    *(f"planned_{cost}" for cost in COSTS),
    *COSTS,
)


class Ledger:
    def __init__(self, setting: Setting) -> None:
        self._world, self._table = setting.world, setting.records.table("vehicles", COLUMNS)

    def add(self, round: Round, in_reach: BoolArray, ordered: BoolArray, planned: FloatArray) -> None:
        """`planned` has a row for each of `COSTS`, and like the masks a column for every device."""
        status = np.where(ordered, "lost", np.where(in_reach, "unscheduled", "out_of_reach"))
        status[round.devices] = "delivered"
        xy_m, paths = self._world.positions(round.start_s), round.paths
        orders = (np.take(ROUTES, paths.via_uav), round.cpu_hz, paths.power_w, paths.bandwidth_hz)
        columns = (
            np.full(len(status), round.number),
            np.arange(len(status)),
            status,
            *np.where(np.isnan(xy_m), "", xy_m.round(2).astype(object)).T,
            *(np.where(ordered, values.astype(object), "") for values in orders),
            *planned,
            *(round.compute_s, round.radio_s + round.delay_s, round.compute_j, round.radio_j),
        )
        self._table.append(list(zip(*(column.tolist() for column in columns), strict=True)))
