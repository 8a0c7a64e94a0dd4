"""The stations and the devices: their hardware, batteries and places, and the mean gains between them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from airloom_core import own_code
from airloom_core.arrays import BoolArray, FloatArray, IntArray
from airloom_core.errors import BadInput
from airloom_core.scenario.schema import Scenario
from airloom_core.world.availability import Availability
from airloom_core.world.fleet import Fleet
from airloom_core.world.flight import Flights
from airloom_core.world.motion import Motion, Parked, Waypoints
from airloom_core.world.roads import Roads
from airloom_core.world.snr_trace import SnrTrace
from airloom_core.world.stations import Station
from airloom_core.world.vehicle_trace import VehicleTrace

BS_M = (0.0, -500.0)
UAV_M = (200.0, 220.0)
_RING_M = 200.0
_SPEEDOMETER_S = 0.01


@dataclass(frozen=True)
class Links:
    """The first hops of K devices, with a row for each of S stations; row 0 is the base station's. Read-only."""

    gain: FloatArray
    """(S, K): mean power gain, 0 where out of reach."""
    distance_m: FloatArray
    """(S, K): 0 for an absent device, and where a given SNR overrides the geometry."""
    present: BoolArray
    """(K,): whether the device has a vehicle and is online."""

    def __post_init__(self) -> None:
        for values in (self.gain, self.distance_m, self.present):
            values.flags.writeable = False


@dataclass
class Batteries:
    """The joules that are left."""

    devices_j: FloatArray


class World:
    """Answers depend on the scenario, the time and `flights`. A run changes `flights` and `batteries` alone.

    There is always a station 1, even where the scenario has no use for a UAV.
    """

    def __init__(self, scenario: Scenario) -> None:
        geometry, channel = scenario.geometry, scenario.channel
        self.fleet = Fleet.of(scenario)
        self._devices = np.arange(scenario.devices.count)
        self._relay = scenario.relay
        self._motion, self.bs_m, self._first_uav_m = _place(scenario, self.fleet)
        bs_height_m = geometry.bs_height_m
        if bs_height_m is None:
            bs_height_m = 25.0 if geometry.bs_path_loss == "uma" else 0.0
        heights_m = [bs_height_m, *[geometry.uav_height_m] * len(self._first_uav_m)]
        with own_code.importing(scenario):
            self._stations = [Station(scenario, *station) for station in enumerate(heights_m)]
        self._availability = None
        if (online_s := scenario.devices.online_s) and (offline_s := scenario.devices.offline_s):
            self._availability = Availability(scenario.seed, len(self._devices), online_s, offline_s)
        self._snr_db = channel.snr_db
        self._snr_trace = SnrTrace(channel, len(self._devices)) if channel.trace else None
        self.snr_is_given = bool(channel.trace) or channel.snr_db is not None
        self._gain_at_0_db = channel.noise_w_per_hz * channel.bandwidth_hz / self.fleet.power_w
        self.everyone_stays = not (self._availability or scenario.mobility.trace)
        self.has_batteries = bool(np.isfinite(self.fleet.battery_j).any())
        self.start_over()

    def start_over(self) -> None:
        """Put the UAVs and the batteries as they are at the start of a run."""
        self.flights = Flights(self._relay, self._first_uav_m)
        self.batteries = Batteries(self.fleet.battery_j.copy())
        self._steady: tuple[object, Links] | None = None

    @property
    def is_steady(self) -> bool:
        """Whether no gain will change until a policy sends a UAV elsewhere. Devices may still come and go."""
        if self.snr_is_given:
            return not self._snr_trace
        return self._motion.parked and self._relay.flight == "hover" and self.flights.are_still

    def at(self, time_s: float) -> Links:
        if self.is_steady and self.everyone_stays:
            return self._steady_links()
        return self._links(time_s, self.present(time_s))

    def present(self, time_s: float) -> BoolArray:
        if self.everyone_stays:
            return np.ones(len(self._devices), bool)
        return self.leaves_s(self._devices, time_s) > time_s

    def leaves_s(self, devices: IntArray, time_s: float) -> FloatArray:
        """When each device next goes offline or loses its vehicle; `time_s` itself if it is absent then."""
        times_s = np.full(len(devices), time_s)
        leaves_s = self._motion.leaves_s(devices, times_s)
        if self._availability:
            return np.minimum(leaves_s, self._availability.leaves_s(devices, times_s))
        return leaves_s

    def gain_and_distance(
        self, devices: IntArray, stations: IntArray, time_s: ArrayLike
    ) -> tuple[FloatArray, FloatArray]:
        """The gain and length of links, whether or not the device is online. Arguments broadcast together."""
        if self.is_steady:
            links = self._steady_links()
            return links.gain[stations, devices], links.distance_m[stations, devices]
        devices, stations, times_s = np.broadcast_arrays(devices, stations, np.asarray(time_s, float))
        flat = self._follow(devices.ravel(), stations.ravel(), times_s.ravel())
        return flat[0].reshape(devices.shape), flat[1].reshape(devices.shape)

    def gain_ahead(self, time_s: float, ahead_s: float) -> FloatArray:
        """(S, K): the gains that devices would have `ahead_s` later, if they kept their speed and direction."""
        if self.snr_is_given or self.is_steady:
            return self.at(time_s).gain
        xy_m = self.positions(time_s)
        present = self.present(time_s)
        xy_m = xy_m + self.velocities(time_s) * ahead_s
        gain = np.zeros((len(self._stations), len(self._devices)))
        for number, station in enumerate(self._stations if present.any() else ()):
            station_m = self._station_m(number, time_s + ahead_s)
            gain[number, present] = station.gain_and_distance(station_m, xy_m[present])[0]
        return gain

    def gain_between(self, station: int, station_m: FloatArray, xy_m: FloatArray) -> FloatArray:
        """The gain that a station would have at `station_m` to a device at `xy_m`. The places broadcast."""
        station_m, xy_m = np.broadcast_arrays(station_m, xy_m)
        gain, _ = self._stations[station].gain_and_distance(
            station_m.reshape(-1, 2), xy_m.reshape(-1, 2).copy()
        )
        return gain.reshape(xy_m.shape[:-1])

    def positions(self, time_s: float) -> FloatArray:
        """(K, 2) in metres; NaN for a device without a vehicle."""
        return self._motion.positions(self._devices, np.full(len(self._devices), time_s))

    def velocities(self, time_s: float) -> FloatArray:
        """(K, 2) in metres a second; 0 for a device that has no vehicle, or is just leaving it."""
        moved_m = self.positions(time_s + _SPEEDOMETER_S) - self.positions(time_s)
        stays = self.leaves_s(self._devices, time_s) > time_s + 2 * _SPEEDOMETER_S
        return np.where(stays[:, None], moved_m / _SPEEDOMETER_S, 0.0)

    def layout(self) -> dict[str, Any]:
        """What a map needs, ready for JSON."""
        return {
            "bs": self.bs_m.tolist(),
            "uav": [*self._first_uav_m[0].tolist(), self._stations[1].height_m],
            "uavs": self._first_uav_m.tolist(),
            "roads": self._motion.polylines(),
        }

    def notes(self, time_s: float) -> list[str]:
        """What a run that lasted until `time_s` must tell its user."""
        return self._motion.notes(time_s) + (self._snr_trace.notes(time_s) if self._snr_trace else [])

    def _station_m(self, number: int, time_s: ArrayLike) -> FloatArray:
        return self.flights.position(number - 1, time_s) if number else self.bs_m

    def _steady_links(self) -> Links:
        routes_m = self.flights.routes_m
        if not self._steady or self._steady[0] is not routes_m:
            self._steady = routes_m, self._links(self.flights.metered_s, np.ones(len(self._devices), bool))
        return self._steady[1]

    def _links(self, time_s: float, present: BoolArray) -> Links:
        gain, distance_m = np.zeros((2, len(self._stations), len(self._devices)))
        if self.snr_is_given:
            gain[:] = self._given_gain(self._devices, time_s) * present
            return Links(gain, distance_m, present)
        xy_m = self.positions(time_s)
        present = present & ~np.isnan(xy_m[:, 0])
        chosen = slice(None) if present.all() else present
        for number, station in enumerate(self._stations if present.any() else ()):
            found = station.gain_and_distance(self._station_m(number, time_s), xy_m[chosen])
            gain[number, chosen], distance_m[number, chosen] = found
        return Links(gain, distance_m, present)

    def _follow(self, devices: IntArray, stations: IntArray, time_s: FloatArray) -> FloatArray:
        """(2, N): the gain and the distance of each of N links, each at its own time."""
        found = np.zeros((2, len(devices)))
        if self.snr_is_given:
            found[0] = self._given_gain(devices, time_s)
            return found
        xy_m = self._motion.positions(devices, time_s)
        placed = ~np.isnan(xy_m[:, 0])
        for number in np.flatnonzero(np.bincount(stations[placed])).tolist():
            own = placed & (stations == number)
            station_m = self._station_m(number, time_s[own])
            found[:, own] = self._stations[number].gain_and_distance(station_m, xy_m[own])
        return found

    def _given_gain(self, devices: IntArray, time_s: FloatArray | float) -> FloatArray:
        snr_db = self._snr_trace.snr_db(time_s, devices) if self._snr_trace else self._snr_db
        assert snr_db is not None
        return np.asarray(10 ** (snr_db / 10) * self._gain_at_0_db[devices])


def _place(scenario: Scenario, fleet: Fleet) -> tuple[Motion, FloatArray, FloatArray]:
    """How the devices move, where the base station is, and where each UAV starts."""
    mobility, geometry, count = scenario.mobility, scenario.geometry, scenario.devices.count
    motion: Motion
    bs_m = np.array(geometry.bs_m or BS_M)
    centre_m = np.array(UAV_M)
    ring_m = _RING_M
    uavs = max(scenario.uav_count, 1)
    in_disc = False
    if mobility.trace:
        motion = trace = VehicleTrace(mobility.trace, mobility.coordinates, count)
        shift_m = trace.centre_m - UAV_M
        bs_m = np.array(geometry.bs_m or shift_m + BS_M)
        centre_m = shift_m + UAV_M
    elif fleet.xy_m is not None:
        motion = Parked(fleet.xy_m)
        centre_m = fleet.xy_m.mean(axis=0)
        ring_m = float(np.linalg.norm(fleet.xy_m - centre_m, axis=1).mean())
    elif mobility.kind == "roads":
        motion = Roads(mobility, count, scenario.seed)
    else:
        speed_m_per_s = mobility.speed_km_per_h / 3.6 if mobility.kind == "waypoint" else 0.0
        motion = Waypoints(scenario.seed, count, bs_m, mobility.radius_m, speed_m_per_s)
        centre_m = bs_m
        ring_m = mobility.radius_m / 2
        in_disc = True
    angles = 2 * np.pi * np.arange(uavs) / uavs
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) * ring_m * (uavs > 1 or in_disc)
    uav_m = np.array(geometry.uav_m or centre_m + ring, float).reshape(-1, 2)
    if scenario.uses_relay and len(uav_m) != uavs:
        raise BadInput(
            f"geometry.uav_m has {len(uav_m)} places, but relay.count is {uavs}; give an [x, y] for each UAV"
        )
    return motion, bs_m, uav_m
