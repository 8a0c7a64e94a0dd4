"""Following the devices: each UAV flies to the middle of those that are nearest to it."""

import numpy as np

from airloom_core.arrays import FloatArray
from ap_server.control.observation import Observation


def follow(seen: Observation, relayed: list[int]) -> FloatArray:
    """If the scenario names `relayed` devices, only they count. A UAV without devices stays where it is."""
    followed = np.array(relayed) if relayed else np.arange(len(seen.samples))
    xy_m = seen.xy_m[followed[seen.gain[:, followed].any(axis=0)]]
    nearest = np.linalg.norm(xy_m[:, None] - seen.uav_m, axis=2).argmin(axis=1)
    return np.array(
        [
            xy_m[nearest == uav].mean(axis=0) if uav in nearest else here_m
            for uav, here_m in enumerate(seen.uav_m)
        ]
    )
