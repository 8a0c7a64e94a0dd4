"""What several of the baselines do alike."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import brentq

from airloom_core.arrays import IntArray
from ap_server.control.observation import Observation
from ap_server.engine.orders import Orders


def asked(seen: Observation, count: int | None = None) -> IntArray:
    """The available devices that their own station can hear, or `count` of them at random."""
    devices = seen.devices[seen.own_gain[seen.devices] > 0]
    return devices if count is None else np.sort(seen.rng.permutation(devices)[:count])


def at_full_speed(seen: Observation, devices: IntArray, **more: Any) -> Orders:
    """Orders that state what a plan has assumed, so that a twin's controller does not choose otherwise."""
    return Orders(
        devices,
        power_w=seen.max_power_w[devices],
        cpu_hz=seen.max_cpu_hz[devices],
        local_steps=seen.local_steps[devices],
        **more,
    )


def first_root(rising: Callable[[float], float], low: float, high: float) -> float:
    """Where a rising function reaches 0, or the nearer end if it does so outside of `low` to `high`."""
    if low >= high or rising(low) >= 0:
        return low
    return high if rising(high) <= 0 else float(brentq(rising, low, high, xtol=1e-13 * low, maxiter=500))
