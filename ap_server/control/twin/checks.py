"""The controller that a scenario names, and the keys that mean nothing in a twin."""

import math
from collections.abc import Iterator

from airloom_core import plugins
from airloom_core.learning.catalogue import build_algorithm
from airloom_core.scenario.schema import Scenario
from ap_server.control.twin.adaptive import Adaptive
from ap_server.control.twin.formula import Static, dynamic
from ap_server.control.twin.situation import Control
from ap_server.control.twin.target import describe, is_provable

CONTROLS: plugins.Builtins = {"static": Static, "dynamic": dynamic, "adaptive": Adaptive}
MAX_ROUNDS = 1000
"""Where `adaptive` gives up, unless `training.rounds` says otherwise."""


def lacks_target(scenario: Scenario) -> bool:
    """Whether `adaptive` has nothing to steer by, and so follows the formula."""
    return scenario.twin.control == "adaptive" and describe(scenario) is None


def build_control(scenario: Scenario) -> Control:
    algorithm = build_algorithm(scenario)
    control: Control = plugins.build(
        "twin.control",
        "dynamic" if lacks_target(scenario) else scenario.twin.control,
        CONTROLS,
        scenario.twin,
        vehicles=scenario.devices.count,
        first_steps=scenario.training.local_steps,
        max_rounds=scenario.training.rounds or MAX_ROUNDS,
        highest_gap=1 / scenario.twin.epsilon if is_provable(scenario) else math.inf,
        sees_gradients=algorithm.exchanges_gradients,
        normalises_updates=algorithm.normalises_updates,
        dropouts=scenario.faults.dropout > 0,
        mini_batches=scenario.training.batch_size > 0,
        slowdown=scenario.faults.slowdown if scenario.faults.stragglers else 1.0,
    )
    return control


def twin_faults(scenario: Scenario) -> Iterator[str]:
    """What is wrong with a federated scenario as a twin, if it is one."""
    if not scenario.is_twin:
        return
    twin = scenario.twin
    build_control(scenario)
    if scenario.channel.max_bits_per_s_per_hz:
        yield "channel.max_bits_per_s_per_hz: a twin's plans assume that more power always sends faster; unset it"
    if twin.needs_validation and scenario.data.validation == 0:
        yield "data.validation: the twin's target is measured on validation rows; hold some out"
    if twin.stop_at_target and describe(scenario) is None:
        yield "twin.stop_at_target: there is no target; set twin.target_accuracy or twin.target_loss"
    if twin.method == "uav_only" and (twin.max_relayed == 0 or not scenario.uses_relay):
        yield "twin.max_relayed: uav_only leaves no other route; allow at least one vehicle"
