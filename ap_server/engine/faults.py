"""The emulated faults of a round. They follow the seed, and no policy is shown them, an outage aside."""

import numpy as np

from airloom_core.arrays import BoolArray, FloatArray, IntArray
from airloom_core.randomness import Purpose, uniform
from airloom_core.scenario.schema import Scenario


def drop_out(scenario: Scenario, devices: IntArray, round: int) -> BoolArray:
    return _happens(scenario, Purpose.DROPOUT, scenario.faults.dropout, devices, round)


def slowdown(scenario: Scenario, devices: IntArray, round: int) -> FloatArray | float:
    """How many times longer each device computes."""
    if not (chance := scenario.faults.stragglers):
        return 1.0
    return np.where(
        _happens(scenario, Purpose.STRAGGLER, chance, devices, round), scenario.faults.slowdown, 1.0
    )


def stations_out(scenario: Scenario, round: int) -> BoolArray:
    """For each station, whether it has an outage. The base station never has."""
    faults = scenario.faults
    out = np.zeros(1 + scenario.uav_count, bool)
    if faults.uav_outage_rounds and faults.uav_outage_rounds[0] <= round <= faults.uav_outage_rounds[1]:
        out[1:] = True
    elif faults.uav_outage:
        out[1:] = _happens(scenario, Purpose.OUTAGE, faults.uav_outage, np.arange(scenario.uav_count), round)
    return out


def _happens(scenario: Scenario, purpose: Purpose, chance: float, to: IntArray, round: int) -> BoolArray:
    return uniform(scenario.seed, purpose, to, round) < chance if chance else np.zeros(len(to), bool)
