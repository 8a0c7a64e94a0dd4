"""The second hop, from each UAV to the base station."""

import math

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.links.transfers import Status, ends_s
from airloom_core.randomness import Purpose, uniform
from airloom_core.scenario.schema import Scenario
from airloom_core.world import aerial
from airloom_core.world.world import World


class Backhaul:
    """Each UAV has a band of its own, and sends its payloads in the order in which they are ready."""

    remembers = ("free_s", "payloads", "bits", "airtime_s")

    def __init__(self, scenario: Scenario, world: World) -> None:
        self._scenario, self._world = scenario, world
        self.takes_time = scenario.uses_relay and scenario.relay.backhaul == "radio"
        self.free_s = np.zeros(scenario.uav_count)
        self.payloads, self.bits, self.airtime_s = (np.zeros(scenario.uav_count) for _ in range(3))

    def take_totals(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The payloads, the bits and the airtime of each UAV since the last call."""
        totals = self.payloads, self.bits, self.airtime_s
        self.payloads, self.bits, self.airtime_s = (np.zeros(len(self.free_s)) for _ in range(3))
        return totals

    def forward(self, transfers: Array, round: int, values: int) -> None:
        """Send on each delivered transfer that came through a UAV, and add its wait and airtime to its delay.

        Analog values go on as 32 bits each, and a sum over the air as one payload.
        """
        relayed = (transfers["status"] == Status.DELIVERED) & (transfers["station"] > 0)
        for station in set(transfers["station"][relayed].tolist()):
            rows = np.flatnonzero(relayed & (transfers["station"] == station))
            ready_s = (transfers["start_s"] + transfers["airtime_s"])[rows]
            bits = np.where(transfers["bits"][rows] > 0, transfers["bits"][rows], 32 * values)
            if transfers["summed"][rows].all():
                ready_s = ready_s.max(keepdims=True)
                bits = bits[:1]
            added_s = self.send(station, round, ready_s, bits) - ready_s
            transfers["delay_s"][rows] += added_s

    def send_means(self, transfers: Array, round: int, values: int, cut_off_s: float) -> None:
        """Each UAV waits for the last of its devices, and then sends one model."""
        delivered = transfers["status"] == Status.DELIVERED
        over_s = np.minimum(ends_s(transfers), cut_off_s)
        for station in set(transfers["station"][delivered].tolist()) - {0}:
            own = transfers["station"] == station
            through_s = self.send_model(station, round, float(over_s[own].max()), values)
            own &= delivered
            transfers["delay_s"][own] += through_s - over_s[own]

    def send_model(self, station: int, round: int, ready_s: float, values: int) -> float:
        return float(self.send(station, round, np.array([ready_s]), np.array([32 * values]))[0])

    def longest_model_s(self, round: int, time_s: float, values: int) -> float:
        """What the slowest UAV would take for one model now."""
        stations = range(1, len(self.free_s) + 1) if self.takes_time else ()
        return max(
            (32 * values / float(self._rate(n, round, np.array([time_s]))[0]) for n in stations), default=0.0
        )

    def send(self, station: int, round: int, ready_s: FloatArray, bits: IntArray) -> FloatArray:
        """When each of one UAV's payloads is through."""
        uav = station - 1
        self.payloads[uav] += len(bits)
        self.bits[uav] += bits.sum()
        if not self.takes_time:
            return ready_s
        order = np.argsort(ready_s, kind="stable")
        starts_s = np.maximum(ready_s[order], self.free_s[uav])
        airtime_s = bits[order] / self._rate(station, round, starts_s)
        busy_s = airtime_s.cumsum()
        through_s = np.empty(len(bits))
        through_s[order] = busy_s + np.maximum.accumulate(starts_s - (busy_s - airtime_s))
        self.free_s[uav] = through_s.max()
        self.airtime_s[uav] += busy_s[-1]
        return through_s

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
