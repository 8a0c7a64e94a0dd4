"""Where the UAVs are."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from airloom_core.arrays import FloatArray


@dataclass
class Flights:
    """Each UAV flies straight from its origin to its destination, and hovers there. Arrays have a row for each."""

    origin_m: FloatArray
    destination_m: FloatArray
    departed_s: float = 0.0
    speed_m_per_s: float = 0.0

    def position(self, uav: int, time_s: ArrayLike) -> FloatArray:
        """(2,) if it hovers, and otherwise a place for each of the times."""
        origin_m: FloatArray = self.origin_m[uav]
        way_m = self.destination_m[uav] - origin_m
        if not (length_m := float(np.hypot(*way_m))):
            return origin_m
        share = np.clip(self.speed_m_per_s * np.subtract(time_s, self.departed_s) / length_m, 0, 1)
        return np.asarray(origin_m + share[..., None] * way_m)

    def positions(self, time_s: float) -> FloatArray:
        return np.array([self.position(uav, time_s) for uav in range(len(self.origin_m))])

    def set_off(self, destination_m: FloatArray, time_s: float, speed_m_per_s: float) -> None:
        self.origin_m, self.destination_m = self.positions(time_s), destination_m
        self.departed_s, self.speed_m_per_s = time_s, speed_m_per_s

    @property
    def hovering(self) -> bool:
        return bool((self.origin_m == self.destination_m).all())
