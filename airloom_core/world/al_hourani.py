"""Mean air-to-ground path loss.

Al-Hourani, Kandeepan and Lardner, "Optimal LAP altitude for maximum coverage", IEEE Wireless
Communications Letters 3(6), 2014.
"""

from airloom_core.arrays import FloatArray
from airloom_core.world.path_loss import Paths, free_space_db, line_of_sight_chance

ENVIRONMENTS = {  # a, b, and the excess loss η in dB with and without a line of sight
    "suburban": (4.88, 0.43, 0.1, 21.0),
    "urban": (9.61, 0.16, 1.0, 20.0),
    "dense_urban": (12.08, 0.11, 1.6, 23.0),
    "high_rise": (27.23, 0.08, 2.3, 34.0),
}


def al_hourani(paths: Paths, carrier_hz: float, environment: str) -> FloatArray:
    """Free-space loss plus the excess loss, which is averaged in dB as in the paper."""
    a, b, clear_db, blocked_db = ENVIRONMENTS[environment]
    clear = line_of_sight_chance(paths.elevation_deg, a, b)
    return free_space_db(paths.distance_m, carrier_hz) + clear * clear_db + (1 - clear) * blocked_db
