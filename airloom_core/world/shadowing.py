"""Log-normal shadowing, as a fixed random map with correlation exp(−distance/d).

The correlation is from Gudmundson, Electronics Letters 27(23), 1991. The map is a sum of plane waves,
after Cai and Giannakis, IEEE Transactions on Vehicular Technology 52(6), 2003.
"""

import numpy as np

from airloom_core.arrays import FloatArray
from airloom_core.randomness import Purpose, generator

WAVES = 64
_PLACES_AT_ONCE = 512


class Shadowing:
    def __init__(self, deviation_db: float, distance_m: float, seed: int, link: int) -> None:
        within, direction, self._phase = generator(seed, Purpose.SHADOWING, block=link).random((3, WAVES))
        # The spectrum holds the share 1/√(1 + (k·d)²) of its power above wave number k.
        above = (np.arange(1, WAVES + 1) - within) / WAVES
        turns_per_m = np.sqrt(above**-2 - 1) / (2 * np.pi * distance_m)
        self._east = turns_per_m * np.cos(2 * np.pi * direction)
        self._north = turns_per_m * np.sin(2 * np.pi * direction)
        self._amplitude_db: float = deviation_db * (2 / WAVES) ** 0.5

    def loss_db(self, xy_m: FloatArray) -> FloatArray:
        total = np.empty(len(xy_m))
        for start in range(0, len(xy_m), _PLACES_AT_ONCE):
            part = slice(start, start + _PLACES_AT_ONCE)
            turns = xy_m[part, :1] * self._east + xy_m[part, 1:] * self._north + self._phase
            turns -= np.rint(turns)  # what is left fits float32, whose cosine is several times faster
            total[part] = np.cos(turns.astype(np.float32) * (2 * np.pi)).sum(axis=1)
        return self._amplitude_db * total
