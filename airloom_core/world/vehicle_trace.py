"""Devices that ride the vehicles of a SUMO trace."""

import heapq
import math
from array import array
from pathlib import Path

import numpy as np

from airloom_core.arrays import BoolArray, FloatArray, IntArray
from airloom_core.world.fcd import FcdReader, Step
from airloom_core.world.motion import Motion

MAX_KEPT = 20_000_000
"""Steps, plus positions of vehicles that carry a device: 28 bytes each."""

_EQUATOR_RADIUS_M = 6_378_137.0
_ECCENTRICITY_SQUARED = 6.69437999014e-3
_SAME_MOMENT_S = 1e-6


class _Rides:
    """Seats devices in vehicles step by step, and keeps the positions of those vehicles alone."""

    def __init__(self, count: int) -> None:
        self.times_s, self.starts = array("d"), array("q", [0])
        self.devices, self.rides, self.xy = array("i"), array("i"), array("d")
        self.low, self.high = [math.inf] * 2, [-math.inf] * 2
        self.moved = self.driven_m = 0.0
        self.most_at_once = self.steps_to_last_vehicle = 0
        self._free = list(range(count))
        self._seats: dict[str, tuple[int, int]] = {}
        self._waiting: dict[str, None] = {}
        self._previous = Step(0.0)

    def add(self, step: Step) -> None:
        vehicles, before = step.vehicles, self._previous.vehicles
        if not vehicles and not self.times_s:
            return
        self._seat(step)
        for name, (device, ride) in self._seats.items():
            self.devices.append(device)
            self.rides.append(ride)
            self.xy.extend(vehicles[name][:2])
        self.times_s.append(step.time_s)
        self.starts.append(len(self.devices))
        if vehicles:
            self.steps_to_last_vehicle = len(self.times_s)
            self.most_at_once = max(self.most_at_once, len(vehicles))
            for axis, values in enumerate(list(zip(*vehicles.values(), strict=True))[:2]):
                self.low[axis] = min(self.low[axis], min(values))
                self.high[axis] = max(self.high[axis], max(values))
        if self.driven_m < 1000:  # enough to tell degrees from metres
            for name, (x, y, speed) in vehicles.items():
                if name in before:
                    self.moved += math.dist((x, y), before[name][:2])
                    self.driven_m += speed * (step.time_s - self._previous.time_s)
        self._previous = step

    def _seat(self, step: Step) -> None:
        before = self._previous.vehicles
        for name in before.keys() - step.vehicles.keys():
            if name in self._seats:
                heapq.heappush(self._free, self._seats.pop(name)[0])
            else:
                del self._waiting[name]
        self._waiting.update((name, None) for name in step.vehicles if name not in before)
        for name in [name for name, _ in zip(self._waiting, self._free, strict=False)]:
            del self._waiting[name]
            self._seats[name] = heapq.heappop(self._free), len(self.times_s)

    def are_lonlat(self, reader: FcdReader) -> bool:
        """Speeds are in m/s either way, so they show the unit of x and y even without a header."""
        if not self.fit_the_globe():
            return False
        if self.driven_m > 1 and self.moved > 0:
            return self.driven_m > 1000 * self.moved
        if reader.says_lonlat is None:
            raise reader.error(
                'x and y could be metres or degrees; set mobility.coordinates to "metres" or "lonlat"'
            )
        return reader.says_lonlat

    def fit_the_globe(self) -> bool:
        return all(abs(lon) <= 180 and abs(lat) <= 90 for lon, lat in (self.low, self.high))


def _metres_per_degree(latitude_deg: float) -> tuple[float, float]:
    """East and north, on the WGS 84 ellipsoid."""
    latitude = math.radians(latitude_deg)
    w = 1 - _ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
    across = math.radians(_EQUATOR_RADIUS_M) / math.sqrt(w)
    return across * math.cos(latitude), across * (1 - _ECCENTRICITY_SQUARED) / w


class VehicleTrace(Motion):
    """Time 0 is the first step with a vehicle. Degrees become metres east and north of the centre."""

    def __init__(self, path: Path, coordinates: str | None, count: int) -> None:
        reader = FcdReader(path)
        rides = _Rides(count)
        for step in reader:
            rides.add(step)
            if len(rides.devices) + len(rides.times_s) > MAX_KEPT:
                raise reader.error(
                    f"over {MAX_KEPT:,} positions to keep; use fewer devices or a longer --device.fcd.period"
                )
        if not rides.times_s:
            raise reader.error("no step has a vehicle (persons and containers do not count); add traffic")
        times_s = np.frombuffer(rides.times_s) - rides.times_s[0]
        self._step_s = float(np.diff(times_s).min(initial=math.inf))
        self._times_s = times_s[: rides.steps_to_last_vehicle]
        self._count = count
        self._most_at_once = rides.most_at_once
        # Positions lie by device and then by step, so that one search finds any of them.
        steps = np.repeat(np.arange(len(times_s)), np.diff(rides.starts))
        keys = np.frombuffer(rides.devices, np.intc).astype(np.int64) * len(self._times_s) + steps
        order = keys.argsort()
        self._keys = keys[order]
        self._xy_m = np.frombuffer(rides.xy).reshape(-1, 2)[order]
        began = np.frombuffer(rides.rides, np.intc)[order]
        ends = (np.diff(began) != 0) | (np.diff(self._keys // len(self._times_s)) != 0)
        self._ride_ends = np.append(np.flatnonzero(ends), len(began) - 1)
        """The place of each ride's last position."""
        self.centre_m = (np.array(rides.low) + rides.high) / 2
        if coordinates == "lonlat" or (coordinates is None and rides.are_lonlat(reader)):
            if not rides.fit_the_globe():
                raise reader.error("x and y are too large for degrees; unset mobility.coordinates")
            self._xy_m -= self.centre_m
            self._xy_m *= _metres_per_degree(self.centre_m[1])
            self.centre_m = np.zeros(2)

    def positions(self, devices: IntArray, time_s: FloatArray) -> FloatArray:
        step, place, riding = self._find(devices, time_s)
        last_step = len(self._times_s) - 1
        since_s = np.where(step < last_step, np.maximum(time_s - self._times_s[step], 0), 0)
        stays = place < self._ride_end(place)
        length_s = np.where(stays, self._times_s[np.minimum(step + 1, last_step)] - self._times_s[step], 1)
        xy_m: FloatArray = self._xy_m[place]
        xy_m += (since_s / np.where(riding, length_s, 1))[:, None] * (self._xy_m[place + stays] - xy_m)
        left = ~stays & (since_s + _SAME_MOMENT_S >= self._step_s)  # SUMO can leave empty steps out
        xy_m[left | ~riding] = np.nan
        return xy_m

    def leaves_s(self, devices: IntArray, time_s: FloatArray) -> FloatArray:
        _, place, riding = self._find(devices, time_s)
        step = self._keys[self._ride_end(place)] % len(self._times_s)
        leaves_s = np.where(step + 1 < len(self._times_s), self._times_s[step] + self._step_s, np.inf)
        return np.where(riding, np.maximum(leaves_s, time_s), time_s)

    def _find(self, devices: IntArray, time_s: FloatArray) -> tuple[IntArray, IntArray, BoolArray]:
        """The step that each time lies in, the place of the device's position then, and whether it has one."""
        step = np.maximum(self._times_s.searchsorted(time_s + _SAME_MOMENT_S, "right") - 1, 0)
        keys = devices * len(self._times_s) + step
        place = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        return step, place, self._keys[place] == keys

    def _ride_end(self, place: IntArray) -> IntArray:
        return self._ride_ends[self._ride_ends.searchsorted(place)]

    def notes(self, time_s: float) -> list[str]:
        notes = []
        if self._most_at_once < self._count:
            notes.append(
                f"The vehicle trace has vehicles for at most {self._most_at_once} of the {self._count} "
                "devices at once; the others were never in reach."
            )
        if time_s > self._times_s[-1]:
            notes.append(
                f"The vehicle trace ended at {self._times_s[-1]:g} s; positions were held from then on."
            )
        return notes
