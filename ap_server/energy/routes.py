"""Which station each vehicle sends to: 0 is the base station, and 1 the first UAV."""

import numpy as np

from airloom_core.arrays import Array, BoolArray, FloatArray, IntArray


def taken(by_route: Array, station: IntArray | BoolArray) -> Array:
    """Each vehicle's value on the route that it takes."""
    values = by_route[0]
    for route in range(1, len(by_route)):
        values = np.where(station == route, by_route[route], values)
    return np.asarray(values)


def cheapest_routes(energy_j: FloatArray, max_relayed: int | None) -> IntArray:
    """The stations for the least total. All who save by a UAV take it or, under a cap, those who save most."""
    relayed_j = energy_j[1:].min(axis=0)
    gains = relayed_j < energy_j[0]
    saving_j = np.subtract(energy_j[0], relayed_j, out=np.zeros(gains.shape), where=gains)
    return _admitted(saving_j, max_relayed) * _best_uav(energy_j)


def fastest_routes(time_s: FloatArray, max_relayed: int | None) -> IntArray:
    """The stations for the shortest round. All who gain by a UAV take it or, under a cap, the slowest."""
    claim = np.where(time_s[1:].min(axis=0) < time_s[0], time_s[0], 0)
    return _admitted(claim, max_relayed) * _best_uav(time_s)


def _best_uav(cost: FloatArray) -> IntArray:
    return np.asarray(1 if len(cost) == 2 else 1 + cost[1:].argmin(axis=0), np.int64)


def _admitted(claim: FloatArray, places: int | None) -> BoolArray:
    """The largest positive claims along the last axis, at most `places` of them."""
    admitted = claim > 0
    if places is not None and places < claim.shape[-1]:
        np.put_along_axis(admitted, np.argpartition(-claim, places)[..., places:], False, axis=-1)
    return admitted
