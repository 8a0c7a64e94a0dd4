"""A trajectory of your own: each UAV flies to the device with the weakest link in its part of the map."""

import numpy as np

import airloom


def to_the_weakest(seen: airloom.Observation) -> np.ndarray:
    """Gives an [x, y] for each UAV. The UAV flies there at `relay.max_speed_m_per_s`."""
    places_m, gain = seen.xy_m[seen.devices], seen.own_gain[seen.devices]
    nearest_uav = np.linalg.norm(places_m[:, None] - seen.uav_m, axis=2).argmin(axis=1)
    destinations_m = seen.uav_m.copy()
    for uav in np.unique(nearest_uav):
        own = nearest_uav == uav
        destinations_m[uav] = places_m[own][gain[own].argmin()]
    return destinations_m
