"""Urban macrocell (UMa) path loss, for outdoor devices up to 13 m high.

3GPP TR 38.901, "Study on channel model for frequencies from 0.5 to 100 GHz", tables 7.4.1-1 and 7.4.2-1.
"""

import numpy as np

from airloom_core.arrays import FloatArray
from airloom_core.errors import BadInput
from airloom_core.randomness import Purpose, uniform
from airloom_core.world.path_loss import Paths

NEAREST_M = 10.0
SQUARE_M = 50.0
"""All places in a square of this side share one draw for their line of sight."""


def uma(paths: Paths, carrier_hz: float, device_height_m: float, line_of_sight: str, seed: int) -> FloatArray:
    rise_m = paths.height_m - device_height_m
    if rise_m <= 0:
        key = ("bs_height_m", "uav_height_m")[min(paths.link, 1)]
        raise BadInput(f"geometry.{key}: uma needs the station above the devices; its standard height is 25")
    ground_m = np.maximum(paths.ground_m, NEAREST_M)
    log_distance = np.log10(ground_m**2 + rise_m**2) / 2
    carrier_db = 20 * np.log10(carrier_hz / 1e9)
    breakpoint_m = 4 * (paths.height_m - 1) * (device_height_m - 1) * carrier_hz / 3e8
    clear_db: FloatArray = (28 + carrier_db) + np.where(
        ground_m <= breakpoint_m,
        22 * log_distance,
        40 * log_distance - 9 * np.log10(breakpoint_m**2 + rise_m**2),
    )
    if line_of_sight == "always":
        return clear_db
    blocked_db: FloatArray = np.maximum(
        clear_db, 13.54 + 39.08 * log_distance + carrier_db - 0.6 * (device_height_m - 1.5)
    )
    if line_of_sight == "never":
        return blocked_db
    near = np.minimum(18 / ground_m, 1)
    chance = near + np.exp(-ground_m / 63) * (1 - near)
    column, row = np.floor(paths.xy_m.T / SQUARE_M).astype(np.int64) % 2**24
    clear = uniform(seed, Purpose.LINE_OF_SIGHT, column, block=row, draw=paths.link) < chance
    return np.where(clear, clear_db, blocked_db)
