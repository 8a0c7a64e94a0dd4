"""The second hop, from each UAV to the base station."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.links.transfers import Status, ends_s
from airloom_core.randomness import Purpose, uniform
from airloom_core.rows import dtype_of, join_rows
from airloom_core.scenario.schema import Scenario
from airloom_core.world import aerial
from airloom_core.world.world import World
from ap_server.engine.endings import ROUNDING, cut_off


class _Payload(NamedTuple):
    uav: int = 0
    start_s: float = 0.0
    end_s: float = 0.0
    bits: int = 0
    """0 if it is given up before it is through."""


_PAYLOAD = dtype_of(_Payload)


class Backhaul:
    """Each UAV has a band of its own, and sends its payloads in the order in which they are ready.

    What is not through when a UAV's battery is empty is lost.
    """

    remembers = ("payloads",)

    def __init__(self, scenario: Scenario, world: World) -> None:
        self._scenario, self._world = scenario, world
        self.takes_time = scenario.uses_relay and scenario.relay.backhaul == "radio"
        self.payloads = np.zeros(0, _PAYLOAD)
        """Those that are not yet in the totals."""

    def take_totals(self, time_s: float) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The payloads that got through, their bits, and the airtime of each UAV, from the last call to `time_s`."""
        payloads = self.payloads
        over = payloads["end_s"] <= time_s * (1 + ROUNDING)
        bits = payloads["bits"] * over
        airtime_s = np.maximum(np.minimum(payloads["end_s"], time_s) - payloads["start_s"], 0)
        self.payloads = payloads[~over]
        self.payloads["start_s"] = np.maximum(self.payloads["start_s"], time_s)
        uavs = payloads["uav"]
        count = self._scenario.uav_count
        return tuple(np.bincount(uavs, values, count) for values in (bits > 0, bits, airtime_s))  # type: ignore[return-value]

    def give_up(self, time_s: float) -> None:
        """Nobody waits past `time_s`, so the UAVs drop what is not through by then."""
        _stop(self.payloads, time_s)

    def forward(self, transfers: Array, round: int, values: int) -> None:
        """Send on each delivered transfer that came through a UAV, and add its wait and airtime to its delay.

        Analog values go on as 32 bits each, and a sum over the air as one payload.
        """
        for station, rows in _relayed(transfers):
            ready_s = (transfers["start_s"] + transfers["airtime_s"])[rows]
            bits = np.where(transfers["bits"][rows] > 0, transfers["bits"][rows], 32 * values)
            if transfers["summed"][rows].all():
                ready_s = ready_s.max(keepdims=True)
                bits = bits[:1]
            through_s = self._send(station, round, ready_s, bits)
            if self.takes_time:
                self._hold(transfers, rows, through_s - ready_s)

    def send_means(self, transfers: Array, round: int, values: int, cut_off_s: float) -> None:
        """Each UAV waits for the last of its devices, but only while its model can still arrive by `cut_off_s`."""
        for station, _ in _relayed(transfers):
            own = transfers["station"] == station
            last_s = cut_off_s
            if self.takes_time and cut_off_s < math.inf:
                times_s = np.array([np.nanmin(transfers["start_s"][own]), cut_off_s])
                last_s -= 32 * values / float(self._rate(station, round, times_s).min())
                in_time = transfers[own]
                cut_off(in_time, last_s)
                transfers[own] = in_time
            if (rows := np.flatnonzero(own & (transfers["status"] == Status.DELIVERED))).size:
                ready_s = min(float(ends_s(transfers)[own].max()), last_s)
                self._send_mean(transfers, rows, round, ready_s, values)

    def send_held_means(self, transfers: Array, round: int, values: int, ready_s: float) -> None:
        """Each UAV has held its devices' updates until `ready_s`."""
        for _, rows in _relayed(transfers):
            self._send_mean(transfers, rows, round, ready_s, values)

    def send_model(self, station: int, round: int, ready_s: float, values: int) -> float:
        """When it is through; infinite if it never is."""
        return float(self._send(station, round, np.array([ready_s]), np.array([32 * values]))[0])

    def airtime_s(self, round: int, time_s: float, bits: float) -> FloatArray:
        """What each UAV would take for `bits` at `time_s`."""
        stations = range(1, 1 + self._scenario.uav_count)
        return bits / np.concatenate([self._rate(station, round, np.array([time_s])) for station in stations])

    def _send_mean(self, transfers: Array, rows: IntArray, round: int, ready_s: float, values: int) -> None:
        through_s = self.send_model(int(transfers["station"][rows[0]]), round, ready_s, values)
        self._hold(transfers, rows, through_s - ends_s(transfers)[rows])

    def _hold(self, transfers: Array, rows: IntArray, added_s: FloatArray) -> None:
        """Add to the delays of `rows`. An infinite one is a loss, which the AP learns of when the UAV is out."""
        lost = rows[np.broadcast_to(np.isinf(added_s), rows.shape)]
        transfers["delay_s"][rows] += np.where(np.isinf(added_s), 0, added_s)
        transfers["status"][lost] = Status.OUT_OF_REACH
        transfers["end_s"][lost] = self._world.flights.empty_s[transfers["station"][lost] - 1]

    def _send(self, station: int, round: int, ready_s: FloatArray, bits: IntArray) -> FloatArray:
        """When each of one UAV's payloads is through; infinite if it never is."""
        uav = station - 1
        new = np.zeros(len(bits), _PAYLOAD)
        new["uav"], new["start_s"], new["end_s"], new["bits"] = uav, ready_s, ready_s, bits
        if self.takes_time:
            order = np.argsort(ready_s, kind="stable")
            free_s = self.payloads["end_s"][self.payloads["uav"] == uav].max(initial=0)
            starts_s = np.maximum(ready_s[order], free_s)
            airtime_s = bits[order] / self._rate(station, round, starts_s)
            busy_s = airtime_s.cumsum()
            new["end_s"][order] = busy_s + np.maximum.accumulate(starts_s - (busy_s - airtime_s))
            new["start_s"][order] = new["end_s"][order] - airtime_s
        _stop(new, self._world.flights.empty_s[uav] * (1 - 2 * ROUNDING))
        self.payloads = join_rows([self.payloads, new], _PAYLOAD)
        return np.where(new["bits"] > 0, new["end_s"], math.inf)

    def _rate(self, station: int, round: int, time_s: FloatArray) -> FloatArray:
        """Shannon's rate in bit/s, from where the UAV is. Whether it has a line of sight is drawn once a round."""
        scenario, height_m = self._scenario, self._scenario.geometry.uav_height_m
        offset_m = self._world.flights.position(station - 1, time_s) - self._world.bs_m
        ground_m = np.broadcast_to(np.hypot(*offset_m.T), time_s.shape)
        chance = aerial.line_of_sight_chance(ground_m, height_m)
        clear = uniform(scenario.seed, Purpose.BACKHAUL_SIGHT, station, round) < chance
        loss_db = np.where(clear, *aerial.loss_db(ground_m, height_m, scenario.geometry.carrier_hz))
        band_hz = scenario.relay.backhaul_bandwidth_hz
        received_w = scenario.relay.backhaul_power_w * 10 ** (-loss_db / 10)
        snr = received_w / (scenario.channel.noise_w_per_hz * band_hz)
        return np.asarray(band_hz * np.log1p(snr) / math.log(2))


def _relayed(transfers: Array) -> Iterator[tuple[int, IntArray]]:
    """Each UAV that has received anything, with the rows of those transfers."""
    stations = transfers["station"] * (transfers["status"] == Status.DELIVERED)
    for station in sorted(set(stations.tolist()) - {0}):
        yield station, np.flatnonzero(stations == station)


def _stop(payloads: Array, time_s: float) -> None:
    late = payloads["end_s"] > time_s * (1 + ROUNDING)
    payloads["bits"][late] = 0
    payloads["end_s"][late] = time_s
