"""The AP's policies by the names that a scenario gives them."""

from collections.abc import Callable, Iterator
from typing import Any

from numpy.typing import ArrayLike

from airloom_core import plugins
from airloom_core.errors import BadInput
from airloom_core.scenario.control import EPISODE
from airloom_core.scenario.schema import Scenario
from airloom_core.scenario.section import Pluggable
from ap_server.control import matching
from ap_server.control.aggregation.mean import mean
from ap_server.control.aggregation.median import median
from ap_server.control.aggregation.trimmed_mean import trimmed_mean
from ap_server.control.observation import Observation
from ap_server.control.scheduling.at_random import at_random
from ap_server.control.scheduling.best_channel import best_channel
from ap_server.control.scheduling.candidates import Candidates
from ap_server.control.scheduling.proportional_fair import ProportionalFair
from ap_server.control.scheduling.round_robin import RoundRobin
from ap_server.control.scheduling.update_aware import update_aware
from ap_server.engine.decoding import Update
from ap_server.engine.orders import Orders
from ap_server.importance import blocks, samples
from ap_server.importance.turns import Active

BLOCK_POLICIES: plugins.Builtins = {
    "weighted": blocks.weighted,
    "equal": blocks.equal,
    "largest": blocks.largest,
    "importance": blocks.importance,
    "greedy": blocks.greedy,
}
SAMPLE_POLICIES: plugins.Builtins = {
    "importance": samples.importance,
    "equal": samples.equal,
    "uncertainty": samples.uncertainty,
    "active": Active,
}
SCHEDULERS: plugins.Builtins = {
    "all": lambda candidates: candidates.devices,
    "random": at_random,
    "round_robin": RoundRobin,
    "best_channel": best_channel,
    "proportional_fair": ProportionalFair,
    "update_aware": update_aware,
}
AGGREGATORS: plugins.Builtins = {"mean": mean, "median": median, "trimmed_mean": trimmed_mean}

CONTROLLERS: plugins.Builtins = {
    "fedcs": "ap_server.control.baselines.fedcs:fedcs",
    "oort": "ap_server.control.baselines.oort:Oort",
    "equal_finish": "ap_server.control.baselines.equal_finish:equal_finish",
    "fedl": "ap_server.control.baselines.fedl:fedl",
    "matching": matching.matching,
    "random_blocks": matching.random_blocks,
    "random_pairs": matching.random_pairs,
    "least_loss": matching.least_loss,
}

Policy = Callable[[Observation], Orders]
BlockPolicy = Callable[[blocks.Blocks], blocks.Allocation]
Scheduler = Callable[[Candidates], ArrayLike]
Aggregator = Callable[[Iterator[Update]], ArrayLike]


def _build(key: str, name: str, builtins: plugins.Builtins, section: Pluggable) -> Any:
    policy = plugins.build(key, name, builtins, section)
    if not callable(policy):
        raise BadInput(f"{key}: {type(policy).__name__} needs a __call__ method")
    return policy


def build_policy(scenario: Scenario) -> Policy | None:
    """`control.policy`, if the AP itself is to call one."""
    control = scenario.control
    if control.policy in (None, EPISODE):
        return None
    policy: Policy = _build("control.policy", str(control.policy), CONTROLLERS, control)
    return policy


def build_block_policy(scenario: Scenario) -> BlockPolicy:
    allocation = scenario.allocation
    policy: BlockPolicy = _build(
        "allocation.policy", allocation.policy or "weighted", BLOCK_POLICIES, allocation
    )
    return policy


def build_sample_policy(scenario: Scenario) -> Any:
    allocation = scenario.allocation
    return plugins.build("allocation.policy", allocation.policy or "importance", SAMPLE_POLICIES, allocation)


def build_scheduler(scenario: Scenario) -> Scheduler:
    scheduler: Scheduler = _build(
        "scheduling.policy", scenario.scheduling.policy, SCHEDULERS, scenario.scheduling
    )
    return scheduler


def build_aggregator(scenario: Scenario) -> Aggregator:
    rule: Aggregator = _build(
        "aggregation.rule", scenario.aggregation.rule, AGGREGATORS, scenario.aggregation
    )
    return rule
