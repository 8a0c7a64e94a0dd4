"""Propagation and the relay's delay on the virtual clock."""

import numpy as np
from numpy.typing import ArrayLike

from airloom_core.arrays import FloatArray
from airloom_core.scenario.schema import Scenario
from airloom_core.world.path_loss import LIGHT_M_PER_S


def steady_delays_s(scenario: Scenario, stations: ArrayLike, distance_m: FloatArray) -> FloatArray:
    """The time from the end of an upload to its arrival at the AP, without jitter."""
    given_s = scenario.channel.propagation_s
    relay_s = np.greater(stations, 0) * scenario.relay.delay_s
    return (distance_m / LIGHT_M_PER_S if given_s is None else np.full(distance_m.shape, given_s)) + relay_s
