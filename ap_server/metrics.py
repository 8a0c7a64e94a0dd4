"""The AP's Prometheus metrics, kept from the same rows as its tables. No label grows with the devices."""

import collections
import math
import time
from collections.abc import Iterable, Sequence

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from airloom_core.arrays import FloatArray
from airloom_core.formats.records import RoundRow, Transmission, UavRow, route_of
from airloom_core.scenario.schema import Scenario
from ap_server.engine.roster import Roster

_GAUGES = {
    "accuracy": ("accuracy_ratio", "Accuracy on the held-out split at the last evaluation."),
    "loss": ("loss", "Loss on the held-out split at the last evaluation."),
    "train_loss": ("train_loss", "Training loss, where gradients are exchanged."),
    "dissimilarity": ("dissimilarity", "Spread of the devices' gradients around the global one."),
    "local_steps": ("local_steps", "Local steps in the last round."),
    "uav_out": ("uav_out", "How many UAVs were out in the last round."),
    "virtual_time_s": ("virtual_time_seconds", "The virtual clock."),
    "planned_energy_j": ("planned_energy_joules", "Energy that a twin planned for the rounds so far."),
    "deadline_slack_s": ("deadline_slack_seconds", "Virtual time that a twin has to spare."),
    "available": ("devices_available", "Devices in reach, online and not empty in the last round."),
    "scheduled": ("devices_scheduled", "Devices that were given a turn in the last round."),
    "delivered": ("devices_delivered", "Devices whose payload was used in the last round."),
    "missed_broadcast": ("devices_missed_broadcast", "Devices that did not get the last round's model."),
    "downlink_s": ("downlink_seconds", "Virtual time that the last round's broadcast took."),
    "bandwidth_hz": ("band_given_hertz", "Band that the last round's devices were given."),
    "epsilon": ("privacy_epsilon", "The epsilon of the device that has spent most privacy."),
}
_LOGGED_GAUGES = {
    "noise_variance": ("sum_noise_variance", "Variance of the noise on the last average over the air."),
    "sum_error": ("sum_error", "Mean squared error of the last average over the air."),
}
_IMPORTANCE = {None: "none", 0: "low", 1: "high"}
_SNR_DB = (-30, -20, -10, -5, 0, 5, 10, 15, 20, 30, 40, 50)
_SECONDS = (1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)
_STEPS = (0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 1024)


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

        self._heard: set[int] = set()
        self.active = gauge("run_active", "1 until the run has ended.", 1)
        gauge("devices_expected", "Devices of the scenario.", scenario.devices.count)
        gauge("devices_connected", "Devices whose host is connected.").set_function(
            lambda: sum(len(seat.devices) for seat in roster.seats if seat.taken)
        )
        self._gauges = {column: gauge(*about) for column, about in _GAUGES.items()}
        self._logged = {column: gauge(*about) for column, about in _LOGGED_GAUGES.items()}
        self._relayed = gauge("relayed_ratio", "Share of the last round's devices that used a UAV.")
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
        routes = map(route_of, range(1 + max(scenario.uav_count, 1)))
        self._by_route = {route: (snr.labels(route), delay.labels(route)) for route in routes}
        self._staleness = histogram("staleness_steps", "Staleness of the updates that arrived.", _STEPS)
        self._handovers = counter("handovers", "Uploads to another station than the device's last.")
        self._last_routes: dict[int, str] = {}
        gauge("band_hertz", "Band that devices share.", scenario.channel.total_bandwidth_hz or math.nan)
        gauge("devices_heard", "Devices that have delivered anything.").set_function(lambda: len(self._heard))
        self._least_battery = gauge("battery_least_joules", "What the emptiest battery has left.")
        self._mean_battery = gauge("battery_mean_joules", "What a device's battery has left on average.")
        self._has_batteries = True
        self._uavs = _UavMetrics(registry)
        self._optimiser = histogram("optimiser_seconds", "Wall time to plan a twin's round.", _SECONDS)
        self._last = RoundRow()

    def __call__(
        self,
        row: RoundRow,
        transmissions: Sequence[Transmission],
        uavs: Sequence[UavRow],
        battery_j: Iterable[float],
    ) -> None:
        last = self._last
        if row.round <= last.round:
            return
        self._last = row
        self._advanced.set_to_current_time()
        for column, gauge in self._gauges.items():
            if (value := getattr(row, column)) is not None:
                gauge.set(value)
        for column, gauge in self._logged.items():
            if isinstance(value := row.logged.get(column), float):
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
        self._uavs.add(uavs, transmissions)
        if self._has_batteries:
            self._measure_batteries(np.asarray(battery_j))

    def _measure_batteries(self, battery_j: FloatArray) -> None:
        finite_j = battery_j[np.isfinite(battery_j)]
        self._has_batteries = bool(finite_j.size)
        if self._has_batteries:
            self._least_battery.set(finite_j.min())
            self._mean_battery.set(finite_j.mean())

    def _count(self, transmissions: Sequence[Transmission]) -> None:
        judged = next((sent.important for sent in transmissions if sent.important is not None), None)
        importance = _IMPORTANCE[judged]
        outcomes = collections.Counter((sent.route, sent.status) for sent in transmissions)
        for (route, status), count in outcomes.items():
            self._blocks.labels(route, status, importance).inc(count)
        self._again.labels("copy", importance).inc(sum(1 for sent in transmissions if sent.copy))
        self._again.labels("packet", importance).inc(sum(sent.retransmissions for sent in transmissions))
        bits: collections.Counter[str] = collections.Counter()
        for sent in transmissions:
            if sent.start_s is not None and not math.isnan(sent.start_s):
                bits[sent.route] += sent.bits or 0
                self._observe(sent)
        for route, count in (+bits).items():
            self._bytes.labels(route).inc(count / 8)

    def _observe(self, sent: Transmission) -> None:
        snr, delay = self._by_route[sent.route]
        delay.observe(sent.airtime_s + sent.delay_s)
        if sent.snr_db is not None:
            snr.observe(sent.snr_db)
        if self._last_routes.setdefault(sent.device, sent.route) != sent.route:
            self._last_routes[sent.device] = sent.route
            self._handovers.inc()
        if sent.status == "delivered":
            self._heard.add(sent.device)
            if self._last.staleness is not None:
                self._staleness.observe(sent.staleness or 0)


class _UavMetrics:
    """Series with the label `uav`, of which a scenario has 64 at most."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"airloom_uav_{name}", text, ["uav", *labels], registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"airloom_uav_{name}", text, ["uav", *labels], registry=registry)

        self._position = gauge("position_meters", "A UAV's place at the last round's end.", "axis")
        self._battery = gauge("battery_joules", "What a UAV's battery has left.")
        self._devices = gauge("devices", "Devices that were routed through a UAV in the last round.")
        self._energy = counter("energy_joules", "Energy that a UAV spent.", "kind")
        self._backhaul = counter("backhaul_bytes", "Payload bytes that a UAV sent on to the base station.")

    def add(self, uavs: Sequence[UavRow], transmissions: Sequence[Transmission]) -> None:
        if not uavs:
            return
        served = collections.Counter(
            route for route, _ in {(sent.route, sent.device) for sent in transmissions}
        )
        for row in uavs:
            self._position.labels(row.uav, "x").set(row.x_m)
            self._position.labels(row.uav, "y").set(row.y_m)
            if row.battery_j is not None:
                self._battery.labels(row.uav).set(row.battery_j)
            self._devices.labels(row.uav).set(served[route_of(1 + row.uav)])
            self._energy.labels(row.uav, "propulsion").inc(row.energy_j)
            self._energy.labels(row.uav, "backhaul").inc(row.backhaul_j)
            self._backhaul.labels(row.uav).inc(row.backhaul_bits / 8)
