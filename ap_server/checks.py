"""Refusing a scenario before any node starts: names that lead nowhere, keys that mean nothing together, bad files."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from airloom_core import own_code, plugins
from airloom_core.datasets.loading import fetch, load
from airloom_core.datasets.partition import partition
from airloom_core.datasets.samples import Samples
from airloom_core.errors import BadInput
from airloom_core.learning.algorithms.fedavg import FedAvg
from airloom_core.learning.algorithms.scaffold import Scaffold
from airloom_core.learning.catalogue import (
    MODELS,
    Shape,
    build_algorithm,
    build_compressor,
    build_model,
    cycles_per_sample,
    initial_weights,
)
from airloom_core.learning.model import Model
from airloom_core.scenario.effect import resolve
from airloom_core.scenario.schema import Scenario
from airloom_core.world.world import World
from ap_server.control import policies
from ap_server.control.twin.checks import twin_faults

_TRIAL_ROWS = 3


def check(scenario: Scenario) -> Scenario:
    """Raise `BadInput` for whatever can be known wrong before a run. This downloads any missing data.

    Returns the scenario to run and record, in which unset keys have the values that they take.
    """
    with own_code.importing(scenario):
        check_keys(scenario)
        return resolve(scenario, _check_inputs(scenario))


def check_keys(scenario: Scenario) -> None:
    """The part of `check` that reads no file. Call this inside `own_code.importing`."""
    if scenario.model.kind:
        plugins.find("model.kind", scenario.model.kind, MODELS)
    if scenario.loop == "centralized":
        policies.build_sample_policy(scenario)
        faults = [*_general(scenario), *_centralized(scenario)]
    else:
        for build in (policies.build_block_policy, policies.build_scheduler, policies.build_aggregator):
            build(scenario)
        build_compressor(scenario)
        faults = [
            *_general(scenario),
            *_federated(scenario),
            *twin_faults(scenario),
            *_learning(scenario, build_algorithm(scenario)),
        ]
    if faults:
        raise BadInput("\n".join(faults))


def _check_inputs(scenario: Scenario) -> dict[str, Any]:
    """Build the world, the data and the model. Returns the values that unset keys take from them."""
    layout = World(scenario).layout()
    fetch(scenario)
    dataset = load(scenario)
    partition(dataset, scenario)
    model = build_model(scenario, Shape.of(dataset))
    if scenario.model.kind and scenario.model.kind not in MODELS:
        _try_out(model, scenario.seed, dataset.train.take(slice(_TRIAL_ROWS)))
    return {
        "data.validation": len(dataset.validation) if dataset.validation else 0,
        "devices.cycles_per_sample": scenario.devices.cycles_per_sample or cycles_per_sample(model),
        "model.kind": next((name for name, kind in MODELS.items() if type(model) is kind), None),
        "geometry.bs_m": tuple(layout["bs"]),
        "geometry.uav_m": tuple(layout["uav"][:2]),
    }


def _try_out(model: Model, seed: int, samples: Samples) -> None:
    """Predictions of another shape would be broadcast against the labels, and give a wrong accuracy."""
    predict = functools.partial(model.predict, initial_weights(model, seed), samples.features())
    shape = np.shape(plugins.call("model.kind", predict))
    if shape != samples.labels.shape:
        raise BadInput(
            f"model.kind: predict gave shape {shape} for {len(samples)} rows, not {samples.labels.shape}; "
            "give a class number for each row, or a row of regression targets"
        )


def _general(scenario: Scenario) -> Iterator[str]:
    count, channel, faults = scenario.devices.count, scenario.channel, scenario.faults
    for key, devices in (
        ("relay.devices", scenario.relay.devices),
        ("faults.garbage_devices", faults.garbage_devices),
    ):
        if devices and max(devices) >= count:
            yield f"{key}: there is no device {max(devices)}; devices are numbered 0 to {count - 1}"
    if scenario.relay.devices and scenario.relay.share:
        yield "relay.share: relay.devices is set too; keep one of them"
    if scenario.devices.external >= count:
        yield "devices.external: at least one device must be the scenario's own; raise devices.count"
    if faults.uav_outage_rounds and faults.uav_outage_rounds[0] > faults.uav_outage_rounds[1]:
        yield "faults.uav_outage_rounds: give the first round, then the last"
    if channel.packet_error_rate and channel.uplink in ("analog", "aircomp"):
        yield 'channel.packet_error_rate: analog values travel in no packets; set channel.uplink = "digital"'


def _centralized(scenario: Scenario) -> Iterator[str]:
    if scenario.channel.uplink not in ("analog", "ideal"):
        yield 'channel.uplink: the centralized loop combines noisy copies of samples; set it to "analog"'
    if scenario.model.kind not in (None, "svm"):
        yield 'model.kind: the centralized loop refits after every sample, which only "svm" can'
    federated_only = {
        "twin.deadline_s": scenario.is_twin,
        "devices.external": scenario.devices.external,
        "scheduling.policy": scenario.scheduling.policy != "all",
        "aggregation.rule": scenario.aggregation.rule != "mean",
        "compression.method": scenario.compression.method != "none",
        "training.algorithm": scenario.training.algorithm != "fedavg",
        "training.rounds": scenario.training.rounds,
        "training.round_limit_s": scenario.training.round_limit_s,
        "faults.stragglers": scenario.faults.stragglers,
    }
    for key in (key for key, used in federated_only.items() if used):
        yield f"{key}: this belongs to the federated loop; a centralized run is set by [allocation]"


def _learning(scenario: Scenario, algorithm: FedAvg) -> Iterator[str]:
    if scenario.model.kind == "svm" and (scenario.is_twin or type(algorithm).train is not FedAvg.train):
        yield "model.kind: svm is fitted exactly, without the gradient steps that this algorithm or a twin needs"
    if algorithm.exchanges_gradients and scenario.scheduling.policy == "update_aware":
        yield (
            "scheduling.policy: update_aware picks by the updates, but this algorithm has none "
            "before the picked devices have sent their gradients"
        )
    if not isinstance(algorithm, Scaffold):
        return
    reason = "scaffold works out its control variate from the mean of the updates by data-set size"
    if scenario.aggregation.rule in ("median", "trimmed_mean"):
        yield f'aggregation.rule: {reason}; set it to "mean"'
    if scenario.channel.uplink == "analog" and scenario.allocation.policy in (
        "equal",
        "largest",
        "importance",
    ):
        yield f'allocation.policy: {reason}, and this policy weighs them otherwise; use "weighted" or "greedy"'


def _leaves_own_block(scenario: Scenario) -> bool:
    """Whether device k may send in another time slot than the k-th, and so meet a fade that nobody ranked."""
    channel, allocation, count = scenario.channel, scenario.allocation, scenario.devices.count
    fades_by_block = channel.uplink == "analog" and channel.fading != "none" and not channel.doppler_hz
    return fades_by_block and (
        allocation.policy not in (None, "weighted") or (allocation.blocks or count) < count
    )


def _federated(scenario: Scenario) -> Iterator[str]:
    uplink, policy = scenario.channel.uplink, scenario.allocation.policy
    if scenario.compression.method != "none" and uplink in ("analog", "aircomp"):
        yield 'compression.method: analog values are not bits, so none can be saved; set channel.uplink = "digital"'
    if policy == "greedy" and uplink in ("digital", "ideal"):
        yield 'allocation.policy: greedy spends copies to lower noise, so it needs channel.uplink = "analog"'
    if scenario.compression.method == "top_k" and scenario.aggregation.rule in ("median", "trimmed_mean"):
        yield "aggregation.rule: top_k leaves most values 0, and this rule would drop the rest; use mean or quantise"
    if scenario.scheduling.policy in ("best_channel", "proportional_fair") and _leaves_own_block(scenario):
        yield (
            "scheduling.policy: it ranks each device's fade in its own block, which this allocation does not give "
            "it; unset allocation.policy and allocation.blocks, or let fades last with channel.doppler_hz"
        )
    if (scenario.scheduling.per_round or 0) > scenario.devices.count:
        yield f"scheduling.per_round: there are only {scenario.devices.count} devices"
    if uplink != "aircomp":
        return
    if scenario.aggregation.rule != "mean":
        yield "aggregation.rule: over the air the AP hears only the sum, so it can take nothing but the mean"
    if policy not in (None, "weighted"):
        yield "allocation.policy: over the air all devices share one block, so there are none to allocate"
    if 0 < len(set(scenario.relayed_devices)) < scenario.devices.count:
        yield "relay.share: signals add up at one receiver; send all devices through the UAV, or none"
