"""Propagation, jitter and the relay's delay on the virtual clock, and holding a run to real time."""

import threading
import time

import numpy as np

from airloom_core.arrays import BoolArray, FloatArray, IntArray
from airloom_core.randomness import Purpose, uniform
from airloom_core.scenario.schema import Scenario

LIGHT_M_PER_S = 299_792_458.0


def steady_delays_s(scenario: Scenario, via_uav: BoolArray, distance_m: FloatArray) -> FloatArray:
    """Propagation and the relay's delay."""
    given_s = scenario.channel.propagation_s
    return (distance_m / LIGHT_M_PER_S if given_s is None else given_s) + via_uav * scenario.relay.delay_s


def delays_s(
    scenario: Scenario,
    devices: IntArray,
    via_uav: BoolArray,
    distance_m: FloatArray,
    round: int,
    slots: IntArray,
) -> FloatArray:
    """Time from the end of each upload to its arrival at the AP."""
    if scenario.channel.uplink == "ideal":
        return np.zeros(len(devices))
    delay = steady_delays_s(scenario, via_uav, distance_m)
    if jitter_s := scenario.channel.jitter_s:
        delay += jitter_s * uniform(scenario.seed, Purpose.JITTER, devices, round, slots)
    return delay


class Pacer:
    """Holds deliveries back so that virtual time passes `speed` times as fast as wall time."""

    def __init__(self, speed: float, now_s: float, stop: threading.Event) -> None:
        self._speed, self._stop = speed, stop
        self._origin = time.monotonic() - now_s / speed

    def wait_until(self, virtual_s: float) -> None:
        self._stop.wait(max(0.0, self._origin + virtual_s / self._speed - time.monotonic()))
