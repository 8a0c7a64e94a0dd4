"""Where the UAVs are, and what flying costs them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from airloom_core.arrays import BoolArray, FloatArray
from airloom_core.scenario.relay import Relay
from airloom_core.world.propulsion import propulsion_w


class Flights:
    """Each UAV flies along its route at one speed, and hovers at its end. Arrays have an entry for each UAV.

    A route whose last place is also its second repeats for ever. A UAV whose battery is empty stays where it is.
    """

    remembers = (
        "routes_m",
        "departed_s",
        "battery_j",
        "metered_s",
        "spent_j",
        "arrives_s",
        "empty_s",
        "still_from_s",
    )

    def __init__(self, relay: Relay, places_m: FloatArray) -> None:
        self._speed = relay.max_speed_m_per_s
        scale = (
            0.0
            if relay.mast
            else 1.0
            if relay.hover_power_w is None
            else relay.hover_power_w / propulsion_w(0.0)
        )
        self._hover_w, self._cruise_w = scale * propulsion_w(0.0), scale * propulsion_w(self._speed)
        self.routes_m = [place_m[None] for place_m in places_m]
        self.departed_s, self.arrives_s, self.spent_j = (np.zeros(len(places_m)) for _ in range(3))
        self.battery_j = np.full(len(places_m), relay.battery_j or math.inf)
        self.metered_s = 0.0
        """The time up to which `battery_j` and `spent_j` count."""
        self._foresee()

    @property
    def are_still(self) -> bool:
        return self.metered_s >= self.still_from_s

    def are_empty(self, time_s: float) -> BoolArray:
        return np.asarray(self.empty_s <= time_s)

    def position(self, uav: int, time_s: ArrayLike) -> FloatArray:
        """(2,) for a UAV that has no route, and otherwise a place for each of the times."""
        route_m = self.routes_m[uav]
        if len(route_m) == 1:
            return np.asarray(route_m[0])
        along_m = _distances_m(route_m)
        flown_m = self._speed * (np.minimum(time_s, self.empty_s[uav]) - self.departed_s[uav])
        if _repeats(route_m):
            lead_m = along_m[1]
            flown_m = np.minimum(flown_m, lead_m) + np.maximum(flown_m - lead_m, 0) % (along_m[-1] - lead_m)
        return np.stack([np.interp(flown_m, along_m, route_m[:, axis]) for axis in (0, 1)], axis=-1)

    def positions(self, time_s: float) -> FloatArray:
        return np.array([self.position(uav, time_s) for uav in range(len(self.routes_m))])

    def set_off(self, waypoints_m: list[FloatArray], time_s: float) -> None:
        """From where it is at `time_s`, each UAV flies through its waypoints, which have the shape (N, 2)."""
        self.meter(time_s)
        self.routes_m = [
            np.vstack([here_m, *ahead_m])
            for here_m, ahead_m in zip(self.positions(time_s), waypoints_m, strict=True)
        ]
        self.departed_s = np.full(len(self.routes_m), time_s)
        lengths_m = [
            math.inf if _repeats(route_m) else _distances_m(route_m)[-1] for route_m in self.routes_m
        ]
        self.arrives_s = time_s + np.array(lengths_m) / self._speed
        self._foresee()

    def meter(self, time_s: float) -> None:
        """Count the propulsion up to `time_s`."""
        passed_s = time_s - self.metered_s
        flying_s = np.minimum(np.maximum(self.arrives_s - self.metered_s, 0), passed_s)
        spent_j = self._cruise_w * flying_s + self._hover_w * (passed_s - flying_s)
        spent_j = np.where(self.are_empty(time_s), self.battery_j, spent_j)
        self.spent_j = self.spent_j + spent_j
        self.battery_j = self.battery_j - spent_j
        self.metered_s = time_s

    def take_spent_j(self, time_s: float) -> FloatArray:
        """The joules of each UAV from the last call until `time_s`."""
        self.meter(time_s)
        spent_j = self.spent_j
        self.spent_j = np.zeros(len(self.spent_j))
        return spent_j

    def _foresee(self) -> None:
        """Work out when each battery will be empty, and when the last UAV will stop."""
        flying_s = np.maximum(self.arrives_s - self.metered_s, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            cruising_s = self.battery_j / self._cruise_w
            hovering_s = (self.battery_j - self._cruise_w * flying_s) / self._hover_w
            self.empty_s = self.metered_s + np.where(
                cruising_s <= flying_s, cruising_s, flying_s + hovering_s
            )
        self.still_from_s = float(np.minimum(self.arrives_s, self.empty_s).max())


def _distances_m(route_m: FloatArray) -> FloatArray:
    return np.append(0, np.hypot(*np.diff(route_m, axis=0).T).cumsum())


def _repeats(route_m: FloatArray) -> bool:
    return len(route_m) > 3 and bool((route_m[1] == route_m[-1]).all() and np.ptp(route_m[1:], axis=0).any())
