"""Flying for the least energy of the devices' uploads, from their present places and velocities alone.

Each UAV in turn tries straight courses in every direction, and takes the one on which the uploads of the next
seconds would cost least, with every device on its better route. Nearer moments count more, as vehicles turn.
"""

from collections.abc import Callable

import numpy as np

from airloom_core.arrays import FloatArray, IntArray
from airloom_core.world.world import World
from ap_server.control.observation import Observation

_AHEAD_S = np.array([1.5, 4.0, 8.0, 14.0, 22.0])
_IMPORTANCE = np.array([1.0, 1.0, 0.9, 0.7, 0.5])
_DIRECTIONS = np.exp(2j * np.pi * np.arange(16) / 16)
_FLYING_S = np.array([0.25, 0.75, 2.0, 4.0, 8.0, 14.0, 22.0])
_MOST_DEVICES = 64
"""If there are more devices, this many evenly spaced ones stand for all."""


def planned(seen: Observation, world: World, max_speed_m_per_s: float, adapts_power: bool) -> FloatArray:
    devices = np.flatnonzero(seen.gain.any(axis=0) & (seen.battery_j > 0))
    devices = devices[:: -(-len(devices) // _MOST_DEVICES) or 1]
    if not devices.size:
        return seen.uav_m
    ahead_m = seen.xy_m[devices] + _AHEAD_S[:, None, None] * world.velocities(seen.time_s)[devices]
    joules = _upload_cost(seen, devices, adapts_power)
    courses = np.append(0, np.outer(_FLYING_S, _DIRECTIONS)) * max_speed_m_per_s
    courses_m = np.column_stack([courses.real, courses.imag])
    flown = np.minimum(max_speed_m_per_s * _AHEAD_S / np.maximum(np.abs(courses), 1e-9)[:, None], 1)
    places_m = [world.bs_m, *seen.uav_m]
    gains = np.array(
        [world.gain_between(station, place_m, ahead_m) for station, place_m in enumerate(places_m)]
    )
    destinations_m = seen.uav_m.copy()
    for uav, here_m in enumerate(seen.uav_m):
        path_m = here_m + flown[:, :, None] * courses_m[:, None]  # courses × moments × 2
        own = world.gain_between(1 + uav, path_m[:, :, None], ahead_m)
        others = np.delete(gains, 1 + uav, axis=0).max(axis=0)
        best = int((joules(np.maximum(own, others)).sum(axis=2) @ _IMPORTANCE).argmin())
        destinations_m[uav] = here_m + courses_m[best]
        gains[1 + uav] = own[best]
    return destinations_m


def _upload_cost(
    seen: Observation, devices: IntArray, adapts_power: bool
) -> Callable[[FloatArray], FloatArray]:
    """In proportion to an upload's joules: the inverse of the gain at a set rate, or the airtime at full power."""
    if adapts_power:
        return lambda gain: 1 / np.maximum(gain, 1e-30)
    power_w = seen.max_power_w[devices]
    noise_w = seen.noise_w_per_hz * seen.total_bandwidth_hz / max(seen.count, 1)
    return lambda gain: power_w / np.log1p(np.maximum(power_w * gain / noise_w, 1e-9))
