"""Vehicles that drive for ever on two crossing roads."""

import numpy as np

from airloom_core.arrays import FloatArray, IntArray
from airloom_core.randomness import Purpose, uniform
from airloom_core.scenario.world import Mobility
from airloom_core.world.motion import Motion

_PHASE, _REACH, _ARM = range(3)
_KEYED_TOURS = 2**38


class Roads(Motion):
    """Each vehicle drives out from the crossing along a random arm, turns round, comes back, and so on.

    Trips come in pairs, called tours, that reach r and L − r along arms of length L, with r uniform.
    Every tour is therefore 2L long, so a position needs no history, and the density of vehicles falls
    linearly from the crossing to the ends.
    """

    def __init__(self, mobility: Mobility, count: int, seed: int) -> None:
        self._seed = seed
        self._speed_m_per_s = mobility.speed_km_per_h / 3.6
        self._arm_m = mobility.road_length_m
        self._crossing_m = np.array(mobility.crossing_m)
        headings = np.radians(mobility.headings_deg)
        forward = np.column_stack([np.cos(headings), np.sin(headings)])
        self._arms = np.concatenate([forward, -forward])
        self.parked = not mobility.speed_km_per_h
        self._head_start_m = 2 * self._arm_m * uniform(seed, Purpose.MOBILITY, np.arange(count), draw=_PHASE)

    def positions(self, devices: IntArray, time_s: FloatArray) -> FloatArray:
        tour_m = 2 * self._arm_m
        tours, rest_m = np.divmod(self._speed_m_per_s * time_s, tour_m)
        along_m = rest_m + self._head_start_m[devices]
        ahead = along_m >= tour_m
        along_m -= ahead * tour_m
        tour = ((tours % _KEYED_TOURS).astype(np.int64) + ahead) % _KEYED_TOURS
        reach_m = self._arm_m * uniform(self._seed, Purpose.MOBILITY, devices, block=tour, draw=_REACH)
        second = along_m >= 2 * reach_m
        out_m = np.minimum(np.abs(along_m - 2 * reach_m), np.where(second, tour_m - along_m, along_m))
        arm = 4 * uniform(self._seed, Purpose.MOBILITY, devices, block=2 * tour + second, draw=_ARM)
        xy_m: FloatArray = self._arms.take(arm.astype(np.intp), axis=0)
        xy_m *= out_m[:, None]
        xy_m += self._crossing_m
        return xy_m

    def polylines(self) -> list[list[list[float]]]:
        ends_m = self._crossing_m + self._arm_m * self._arms
        return [ends_m[[2, 0]].tolist(), ends_m[[3, 1]].tolist()]
