"""What a mobility model is, and the two that keep devices in a disc or at given places."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from airloom_core.arrays import FloatArray, IntArray
from airloom_core.randomness import Purpose, uniform

_FIRST_LEGS = 8


class Motion(ABC):
    """Answers depend on the device and the time alone. Both arguments have one entry for each question."""

    parked = False
    """Whether nobody ever moves."""

    @abstractmethod
    def positions(self, devices: IntArray, time_s: FloatArray) -> FloatArray:
        """(N, 2) in metres; NaN for a device without a vehicle."""

    def leaves_s(self, devices: IntArray, time_s: FloatArray) -> FloatArray:
        """When the vehicle that the device has at `time_s` leaves; `time_s` itself if it has none."""
        return np.full(len(devices), np.inf)

    def polylines(self) -> list[list[list[float]]]:
        """The roads, for a map."""
        return []

    def notes(self, time_s: float) -> list[str]:
        """What a run that lasted until `time_s` must tell its user."""
        return []


def places_in_disc(seed: int, devices: IntArray, number: ArrayLike, radius_m: float) -> FloatArray:
    """The `number`-th of each device's places, drawn uniformly over a disc around the origin."""
    distance_m = radius_m * np.sqrt(uniform(seed, Purpose.PLACES, devices, block=number))
    angle = 2 * np.pi * uniform(seed, Purpose.PLACES, devices, block=number, draw=1)
    return np.stack([distance_m * np.cos(angle), distance_m * np.sin(angle)], axis=-1)


class Parked(Motion):
    parked = True

    def __init__(self, xy_m: FloatArray) -> None:
        self._xy_m = xy_m

    def positions(self, devices: IntArray, time_s: FloatArray) -> FloatArray:
        return self._xy_m[devices]


class Waypoints(Motion):
    """Each device goes straight to a random place in the disc, then to the next, at one speed and without a pause."""

    def __init__(
        self, seed: int, count: int, centre_m: FloatArray, radius_m: float, speed_m_per_s: float
    ) -> None:
        self._seed, self._centre_m, self._radius_m, self._speed = seed, centre_m, radius_m, speed_m_per_s
        self.parked = not speed_m_per_s
        self._along_m = np.zeros((count, 1))
        """How far each device has gone when it reaches each of its waypoints, as far as they are drawn."""

    def positions(self, devices: IntArray, time_s: FloatArray) -> FloatArray:
        gone_m = self._speed * time_s
        while (self._along_m[devices, -1] <= gone_m).any():
            self._draw_more()
        leg = np.zeros(len(devices), np.int64)
        step = self._along_m.shape[1] - 1
        while step := step // 2:  # a binary search, over a number of legs that is a power of two
            leg += step * (self._along_m[devices, leg + step] <= gone_m)
        before_m, after_m = self._along_m[devices, leg], self._along_m[devices, leg + 1]
        start_m, end_m = (places_in_disc(self._seed, devices, leg + n, self._radius_m) for n in (0, 1))
        share = (gone_m - before_m) / (after_m - before_m)
        return np.asarray(self._centre_m + start_m + share[:, None] * (end_m - start_m))

    def _draw_more(self) -> None:
        count = len(self._along_m)
        legs = self._along_m.shape[1] - 1
        numbers = np.arange(legs, max(2 * legs, _FIRST_LEGS) + 1)
        places_m = places_in_disc(self._seed, np.arange(count)[:, None], numbers, self._radius_m)
        lengths_m = np.linalg.norm(np.diff(places_m, axis=1), axis=2)
        self._along_m = np.hstack([self._along_m, self._along_m[:, -1:] + lengths_m.cumsum(axis=1)])
