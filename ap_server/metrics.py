"""The AP's Prometheus metrics, kept from the same rows as its tables. No label grows with the devices."""

import collections
import math
import time
from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from airloom_core.formats.records import ROUTES, RoundRow, Transmission
from airloom_core.scenario.schema import Scenario
from ap_server.engine.roster import Roster

_GAUGES = {
    "accuracy": ("accuracy_ratio", "Accuracy on the held-out split at the last evaluation."),
    "loss": ("loss", "Loss on the held-out split at the last evaluation."),
    "train_loss": ("train_loss", "Training loss, where gradients are exchanged."),
    "dissimilarity": ("dissimilarity", "Spread of the devices' gradients around the global one."),
    "local_steps": ("local_steps", "Local steps in the last round."),
    "uav_out": ("uav_out", "1 if the UAV was out in the last round."),
    "virtual_time_s": ("virtual_time_seconds", "The virtual clock."),
    "planned_energy_j": ("planned_energy_joules", "Energy that a twin planned for the rounds so far."),
    "deadline_slack_s": ("deadline_slack_seconds", "Virtual time that a twin has to spare."),
}
_IMPORTANCE = {None: "none", 0: "low", 1: "high"}
_SNR_DB = (-30, -20, -10, -5, 0, 5, 10, 15, 20, 30, 40, 50)
_SECONDS = (1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)


class ApMetrics:
    """A listener of the records. A round that is replayed after a fault counts once."""

    def __init__(self, registry: CollectorRegistry, scenario: Scenario, roster: Roster) -> None:
        def gauge(name: str, text: str, value: float = math.nan) -> Gauge:
            made = Gauge(f"airloom_{name}", text, registry=registry)
            made.set(value)
            return made

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"airloom_{name}", text, labels, registry=registry)

        def histogram(name: str, text: str, buckets: Sequence[float], *labels: str) -> Histogram:
            return Histogram(f"airloom_{name}", text, labels, registry=registry, buckets=buckets)

        self.active = gauge("run_active", "1 until the run has ended.", 1)
        gauge("devices_expected", "Devices of the scenario.", scenario.devices.count)
        gauge("devices_connected", "Devices whose host is connected.").set_function(
            lambda: sum(len(seat.devices) for seat in roster.seats if seat.taken)
        )
        self._gauges = {column: gauge(*about) for column, about in _GAUGES.items()}
        self._relayed = gauge("relayed_ratio", "Share of the last round's devices that used the UAV.")
        self._advanced = gauge(
            "last_round_timestamp_seconds", "When the last round ended, or else the run began.", time.time()
        )
        self._rounds = counter("rounds", "Rounds played.", "status")
        self._samples = counter("samples_received", "Samples that the centralized loop learnt from.")
        self._energy = counter("energy_joules", "Energy that devices spent.", "kind")
        self._blocks = counter("blocks", "Blocks, by what came of them.", "route", "status", "importance")
        self._again = counter("retransmissions", "Copies and packets sent again.", "kind", "importance")
        self._bytes = counter("radio_bytes", "Payload bytes of digital uploads.", "route")
        snr = histogram("snr_decibels", "Received SNR of uploads.", _SNR_DB, "route")
        delay = histogram("delay_seconds", "Virtual time from sending to arrival.", _SECONDS, "route")
        self._by_route = {route: (snr.labels(route), delay.labels(route)) for route in ROUTES}
        self._optimiser = histogram("optimiser_seconds", "Wall time to plan a twin's round.", _SECONDS)
        self._last = RoundRow()

    def __call__(self, row: RoundRow, transmissions: Sequence[Transmission]) -> None:
        last = self._last
        if row.round <= last.round:
            return
        self._last = row
        self._advanced.set_to_current_time()
        for column, gauge in self._gauges.items():
            if (value := getattr(row, column)) is not None:
                gauge.set(value)
        if row.scheduled:
            self._relayed.set(row.relayed / row.scheduled)
        if row.optimiser_wall_time_s is not None:
            self._optimiser.observe(row.optimiser_wall_time_s)
        self._rounds.labels(row.status).inc(row.round - last.round)
        self._samples.inc((row.samples_received or 0) - (last.samples_received or 0))
        self._energy.labels("compute").inc(row.compute_energy_j - last.compute_energy_j)
        self._energy.labels("radio").inc(row.radio_energy_j - last.radio_energy_j)
        self._count(transmissions)

    def _count(self, transmissions: Sequence[Transmission]) -> None:
        judged = next((sent.important for sent in transmissions if sent.important is not None), None)
        importance = _IMPORTANCE[judged]
        outcomes = collections.Counter((sent.route, sent.status) for sent in transmissions)
        for (route, status), count in outcomes.items():
            self._blocks.labels(route, status, importance).inc(count)
        self._again.labels("copy", importance).inc(sum(1 for sent in transmissions if sent.copy))
        self._again.labels("packet", importance).inc(sum(sent.retransmissions for sent in transmissions))
        for route, (snr, delay) in self._by_route.items():
            sent_here = [sent for sent in transmissions if sent.route == route and sent.start_s is not None]
            if bits := sum(sent.bits or 0 for sent in sent_here):
                self._bytes.labels(route).inc(bits / 8)
            for sent in sent_here:
                delay.observe(sent.airtime_s + sent.delay_s)
                if sent.snr_db is not None:
                    snr.observe(sent.snr_db)
