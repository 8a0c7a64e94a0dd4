"""The path from a UAV to a base station in a city: 3GPP TR 36.777, UMa-AV, for heights of 22.5 to 300 m."""

import math

import numpy as np

from airloom_core.arrays import FloatArray

HEIGHTS_M = (22.5, 300.0)
_STATION_M = 25.0


def line_of_sight_chance(ground_m: FloatArray, height_m: float) -> FloatArray:
    if height_m > 100:
        return np.ones(np.shape(ground_m))
    clear_m = max(460 * math.log10(height_m) - 700, 18)
    decay_m = 4300 * math.log10(height_m) - 3800
    near = clear_m / np.maximum(ground_m, clear_m)
    return np.asarray(near + (1 - near) * np.exp(-ground_m / decay_m))


def loss_db(ground_m: FloatArray, height_m: float, carrier_hz: float) -> tuple[FloatArray, FloatArray]:
    """The path loss with a line of sight, and without."""
    log_distance = np.log10(np.maximum(np.hypot(ground_m, height_m - _STATION_M), 1))
    carrier_ghz = carrier_hz / 1e9
    clear_db = 28 + 22 * log_distance + 20 * math.log10(carrier_ghz)
    blocked_db = (
        -17.5
        + (46 - 7 * math.log10(height_m)) * log_distance
        + 20 * math.log10(40 * math.pi * carrier_ghz / 3)
    )
    return clear_db, blocked_db
