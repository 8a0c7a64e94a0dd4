"""Metering the UAVs at the end of each round, and writing uavs.csv."""

from airloom_core.formats.records import RoundRow, UavRow
from ap_server.engine.context import Context


class UavLedger:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._table = context.records.table("uavs", UavRow._fields)

    def add(self, row: RoundRow, last: RoundRow) -> list[UavRow]:
        flights, power_w = self._context.world.flights, self._context.scenario.relay.backhaul_power_w
        before_j = last.propulsion_energy_j
        if before_j is None:  # the first round, or the first that is metered in a run of format 1
            before_j = float(flights.take_spent_j(last.virtual_time_s).sum())
        spent_j = flights.take_spent_j(row.virtual_time_s).tolist()
        row.propulsion_energy_j = before_j + sum(spent_j)
        places_m = flights.positions(row.virtual_time_s).tolist()
        batteries_j = flights.battery_j.tolist()
        sent = zip(
            *(totals.tolist() for totals in self._context.backhaul.take_totals(row.virtual_time_s)),
            strict=True,
        )
        rows = [
            UavRow(
                round=row.round,
                uav=uav,
                x_m=places_m[uav][0],
                y_m=places_m[uav][1],
                energy_j=spent_j[uav],
                battery_j=batteries_j[uav],
                backhaul_payloads=int(payloads),
                backhaul_bits=int(bits),
                backhaul_s=airtime_s,
                backhaul_j=power_w * airtime_s,
            )
            for uav, (payloads, bits, airtime_s) in enumerate(sent)
        ]
        self._table.append_plain(rows)
        return rows
