"""The radio of the centralized loop: one block at a time, on the same link and meter as a federated round."""

from collections.abc import Iterator
from functools import reduce
from itertools import islice
from operator import add
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Array, BoolArray, Float32Array, FloatArray, IntArray
from airloom_core.formats.records import RoundRow, Row
from airloom_core.links.analog import AnalogLink
from airloom_core.links.ideal import IdealLink
from airloom_core.links.transfers import TRANSFER, Status, new_transfers
from airloom_core.rows import NONE, Report, join_rows, new_grants
from airloom_core.wire.medium import is_vector
from ap_server.control.observer import own_stations
from ap_server.engine import faults
from ap_server.engine.context import Context
from ap_server.engine.endings import mark_unsent, stop_devices
from ap_server.engine.meter import COMPUTING, Computing, Costs, computing_j, meter, radio_j
from ap_server.engine.timeline import drain_batteries, rows_of
from ap_server.loops.centralized.outlook import Outlook, can_look_ahead, carry


class Wanted(NamedTuple):
    """A device's sample: this `item`, or else its best unsent one of the class `label`."""

    device: int
    item: int = NONE
    label: int = NONE


class Copy(NamedTuple):
    values: Float32Array | None
    """None if nothing usable came."""
    snr: float
    item: int
    label: int


class SampleRadio:
    """Fades are keyed by the block's number in the run, so every policy meets the same ones."""

    def __init__(self, context: Context) -> None:
        assert isinstance(context.link, AnalogLink | IdealLink)
        self._context = context
        self._link = context.link
        self._world = context.world
        self._clock = context.events
        self._values = context.dataset.features
        self._everyone = np.arange(len(context.samples))
        self._band_hz = context.link.total_bandwidth_hz(1)
        self._block_s = self._values / self._band_hz if isinstance(context.link, AnalogLink) else 0.0
        self._may_stop = context.world.has_batteries or not context.world.everyone_stays
        self._granted: list[Wanted] = []
        """The next blocks, last first, where their grants have gone out already."""
        self._coming: Iterator[tuple[Array, Report, list[Array]]] = iter(())
        self._out: bytes | None = None
        self._outlook: Outlook | None = None

    @property
    def has_granted(self) -> bool:
        return bool(self._granted)

    def open_round(self, row: RoundRow) -> None:
        context = self._context
        out = faults.stations_out(self._context.scenario, row.round)
        self._row = row
        self._start_s = self._clock.now_s
        row.uav_out = int(out.any())
        self._transfers: list[Array] = []
        self._computing: list[Computing] = []
        if out.tobytes() != self._out or self._may_stop or not self._world.is_steady:
            self._out = out.tobytes()
            self.station = own_stations(context, out)
            gain = self._world.at(self._start_s).gain[self.station, self._everyone]
            self.available: BoolArray = (gain > 0) & (self._world.batteries.devices_j > 0)
            self._plain = self._new_transfers(self._everyone)
            if can_look_ahead(context) and not (self._outlook and self._outlook.is_for(self.station)):
                self._outlook = Outlook(context, self._plain)

    def close_round(self, last: RoundRow, important: bool | None) -> list[Row]:
        transfers = self.bring_up_to_date(last)
        if self._world.has_batteries:
            drain_batteries(self._world, self._costs())
        return rows_of(self._row.round, "sample", transfers, None if important is None else int(important))

    def bring_up_to_date(self, last: RoundRow) -> Array:
        """Put the round's time and energy so far in its row, and give its transfers."""
        row, sent = self._row, self._transfers
        transfers = sent[0] if len(sent) == 1 else join_rows(sent, TRANSFER)
        row.compute_energy_j = last.compute_energy_j
        if self._computing:
            row.compute_energy_j += float(self._costs().compute_j.sum())
        row.radio_energy_j = last.radio_energy_j + reduce(add, radio_j(transfers).tolist(), 0.0)
        row.virtual_time_s = self._clock.now_s
        return transfers

    def fades(self, ahead: int) -> FloatArray:
        block = self._row.blocks_used + ahead
        if self._outlook:
            return self._outlook.fades(block)
        self._plain["slot"] = block
        return self._context.air.fade(self._plain, 0, self._clock.now_s + ahead * self._block_s)[0]

    def snr_in(self, block: int) -> FloatArray:
        assert isinstance(self._link, AnalogLink)
        if self._outlook:
            return self._outlook.snr(block)
        self._plain["slot"] = block
        return self._link.snr_at_ap(self._context.air, 0, self._plain, self._clock.now_s)

    def pass_block(self) -> None:
        self._row.blocks_used += 1
        self._clock.now_s += self._block_s

    def drops_out(self, device: int) -> bool:
        """Whether the device stays silent this round, which wastes a block."""
        scenario = self._context.scenario
        devices = np.array([device])
        if not (scenario.faults.dropout and faults.drop_out(scenario, devices, self._row.round)[0]):
            return False
        self._transfers.append(
            self._new_transfers(devices, status=Status.DROPOUT, block=self._row.blocks_used)
        )
        self.pass_block()
        return True

    def grant(self, wanted: list[Wanted]) -> None:
        """Give the next blocks to these samples. Several at once need a channel that time does not change."""
        devices, items, labels = np.array(wanted).T
        first = self._row.blocks_used
        if self._outlook:
            transfers, grants = self._outlook.take(devices, first)
        else:
            blocks = first + np.arange(len(wanted))
            transfers = self._new_transfers(devices, slot=blocks, block=blocks, start_s=self._clock.now_s)
            grants = carry(self._context, transfers)
        grants["item"], grants["label"] = items, labels
        self._granted = wanted[::-1]
        self._coming = (
            (transfers[row : row + 1], Report._make(report), payload)
            for batch in self._context.exchange.fetch(grants)
            for row, (report, payload) in enumerate(
                zip(batch.reports.tolist(), batch.payloads, strict=True), batch.rows.start
            )
        )

    def receive(self, wanted: Wanted) -> Copy:
        """Spend a block on the sample."""
        if self._granted and self._granted[-1] != wanted:
            # A device has stopped sending its sample early, so the grants that are still open are void.
            list(islice(self._coming, len(self._granted)))
            self._granted = []
        if wanted.item == NONE and not self._context.air.ignores_time:
            # Choosing a sample takes time, and the sample meets the channel as it is afterwards.
            (chosen,) = self._context.exchange.fetch(
                new_grants(np.array([wanted.device]), label=wanted.label, side_only=True)
            )
            self._compute(wanted.device, float(chosen.reports["processed"][0]))
            wanted = Wanted(wanted.device, int(chosen.reports["item"][0]))
        if not self._granted:
            self.grant([wanted])
        self._granted.pop()
        transfer, report, payload = next(self._coming)
        self._compute(wanted.device, report.processed)
        is_well_formed = is_vector(payload, self._values) and bool(np.isfinite(payload[0]).all())
        self._send(transfer, report, is_well_formed=is_well_formed)
        values = None if transfer["status"][0] else payload[0]
        return Copy(values, report.inverse_variance, report.item, report.label)

    def _send(self, transfer: Array, report: Report, *, is_well_formed: bool) -> None:
        row, clock = self._row, self._clock
        transfer["start_s"] = clock.now_s
        transfer["snr"] = report.inverse_variance
        clock.now_s = clock.now_s + self._block_s + float(transfer["delay_s"][0])
        if transfer["status"][0]:
            mark_unsent(transfer, np.ones(1, bool))
        elif self._may_stop:
            devices = transfer["device"]
            stop_devices(
                transfer, self._world.leaves_s(devices, self._start_s), self._left_j(devices), np.inf
            )
        if not (is_well_formed or transfer["status"][0]):
            transfer["status"] = Status.REJECTED
            row.rejected += 1
        self._transfers.append(transfer)
        row.blocks_used += 1

    def _compute(self, device: int, samples: float) -> None:
        """A device scores samples to choose one, as far as its battery lasts."""
        if samples:
            fleet = self._world.fleet
            devices = np.array([device])
            cpu_hz = fleet.cpu_hz[devices]
            if self._world.has_batteries:
                each_j = computing_j(fleet, devices, np.ones(1), cpu_hz)
                samples = min(samples, float((self._left_j(devices) / each_j)[0]))
            seconds = samples * float(fleet.cycles_per_sample[device] / cpu_hz[0])
            self._computing.append(Computing(device, float(cpu_hz[0]), samples, seconds))
            self._clock.now_s += seconds

    def _left_j(self, devices: IntArray) -> FloatArray:
        costs = self._costs()
        return np.maximum(self._world.batteries.devices_j - (costs.compute_j + costs.radio_j), 0.0)[devices]

    def _costs(self) -> Costs:
        return meter(
            self._world.fleet, np.array(self._computing, COMPUTING), join_rows(self._transfers, TRANSFER)
        )

    def _new_transfers(self, devices: IntArray, **columns: object) -> Array:
        power_w = self._world.fleet.power_w[devices]
        return new_transfers(
            devices, station=self.station[devices], power_w=power_w, bandwidth_hz=self._band_hz, **columns
        )
