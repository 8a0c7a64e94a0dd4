"""What a path-loss model is, the two of the UAV-aided digital twin slides, and the usual one of a cell."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from airloom_core.arrays import FloatArray

LIGHT_M_PER_S = 299_792_458.0


@dataclass(frozen=True)
class Paths:
    """The paths from the N devices that are present to one station."""

    link: int
    """The station's number: 0 for the base station, 1 for the first UAV."""
    height_m: float
    """The station's height."""
    xy_m: FloatArray
    """(N, 2): where the devices are."""
    ground_m: FloatArray
    """(N,): distance along the ground."""
    distance_m: FloatArray
    """(N,): distance in three dimensions, and at least 1."""

    @property
    def elevation_deg(self) -> FloatArray:
        """The station's angle above the horizon: 90 overhead."""
        return np.degrees(np.arctan2(self.height_m, self.ground_m))


PathLoss = Callable[[Paths], FloatArray]
"""The loss of each path in dB, shape (N,). The same paths must always give the same losses."""


def free_space_db(distance_m: FloatArray, carrier_hz: float) -> FloatArray:
    return 20 * np.log10(4 * np.pi * carrier_hz / LIGHT_M_PER_S * distance_m)


def line_of_sight_chance(elevation_deg: FloatArray, a: float, b: float) -> FloatArray:
    """The S-curve of Al-Hourani, Kandeepan and Lardner (2014)."""
    return 1 / (1 + a * np.exp(-b * (elevation_deg - a)))


def power_law(paths: Paths, carrier_hz: float, exponent: float) -> FloatArray:
    """The slides' link to the base station, with gain 3·(c/(4π·f·d))^exponent."""
    return exponent / 2 * free_space_db(paths.distance_m, carrier_hz) - float(10 * np.log10(3))


def elevation(paths: Paths) -> FloatArray:
    """The slides' link to the UAV, with gain (P + 0.2(1−P))·10⁻⁵·d^−2.3; P is the chance of line of sight."""
    clear = line_of_sight_chance(paths.elevation_deg, a=15, b=0.5)
    loss_db: FloatArray = 50 + 23 * np.log10(paths.distance_m) - 10 * np.log10(clear + 0.2 * (1 - clear))
    return loss_db


def macro(paths: Paths) -> FloatArray:
    """The macrocell of most papers on learning over a cellular uplink: 128.1 + 37.6·log₁₀(d in km)."""
    return 128.1 + 37.6 * np.log10(paths.distance_m / 1000)
