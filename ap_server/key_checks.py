"""Refusing a scenario by its keys alone: names that lead nowhere, and keys that mean nothing together."""

from collections.abc import Iterator

from airloom_core import plugins
from airloom_core.errors import BadInput
from airloom_core.learning.catalogue import (
    MODELS,
)
from airloom_core.links.analog import AnalogLink
from airloom_core.links.catalogue import build_link
from airloom_core.links.ideal import IdealLink
from airloom_core.needs import Feature
from airloom_core.scenario.conditions import CHOOSES_SAMPLES, RESOURCE_BLOCKS
from airloom_core.scenario.schema import Scenario
from airloom_core.world import aerial
from ap_server.compatibility import conflicts
from ap_server.control import policies
from ap_server.control.twin.checks import twin_faults
from ap_server.loops.centralized.descent import NO_DISTANCE
from ap_server.loops.flower import flower_faults


def check_keys(scenario: Scenario) -> None:
    """The part of `checks.check` that reads no file. Call this inside `own_code.importing`."""
    if scenario.model.kind:
        plugins.find("model.kind", scenario.model.kind, MODELS)
    if faults := [*flower_faults(scenario)]:
        raise BadInput("\n".join(faults))
    if scenario.loop == "centralized":
        policies.build_sample_policy(scenario)
        faults = [*_general(scenario), *_centralized(scenario)]
    else:
        faults = [*_general(scenario), *_federated(scenario), *twin_faults(scenario), *conflicts(scenario)]
    if faults:
        raise BadInput("\n".join(faults))


def _general(scenario: Scenario) -> Iterator[str]:
    count, channel, faults = scenario.devices.count, scenario.channel, scenario.faults
    for key, devices in (
        ("relay.devices", scenario.relay.devices),
        ("faults.garbage_devices", faults.garbage_devices),
    ):
        if devices and max(devices) >= count:
            yield f"{key}: there is no device {max(devices)}; devices are numbered 0 to {count - 1}"
    if scenario.privacy.noise_multiplier and not scenario.privacy.clip:
        yield "privacy.noise_multiplier: the noise is a multiple of privacy.clip; set that too"
    if scenario.privacy.clip and scenario.evaluation.per_device:
        yield "evaluation.per_device: it tells of each device's own data without noise, which privacy.clip rules out"
    if scenario.privacy.clip and scenario.devices.external:
        yield "privacy.clip: Airloom cannot make devices.external clip their updates and add noise"
    if scenario.relay.devices and scenario.relay.share:
        yield "relay.share: relay.devices is set too; keep one of them"
    if scenario.devices.external >= count:
        yield "devices.external: at least one device must be the scenario's own; raise devices.count"
    if faults.uav_outage_rounds and faults.uav_outage_rounds[0] > faults.uav_outage_rounds[1]:
        yield "faults.uav_outage_rounds: give the first round, then the last"
    if scenario.relayed_devices and not scenario.uses_relay and not scenario.is_twin:
        yield "relay.count: some devices are to go through a UAV, but there is none"
    if channel.packet_error_rate and Feature.BITS not in build_link(scenario).gives:
        yield 'channel.packet_error_rate: analog values travel in no packets; set channel.uplink = "digital"'


def _centralized(scenario: Scenario) -> Iterator[str]:
    if not isinstance(build_link(scenario), AnalogLink | IdealLink):
        yield 'channel.uplink: the centralized loop combines noisy copies of samples; set it to "analog"'
    if scenario.channel.downlink == "analog" and CHOOSES_SAMPLES.holds(scenario):
        yield 'channel.downlink: the centralized loop broadcasts in bits; set it to "digital" or "free"'
    kind = scenario.model.kind or "svm"
    allocation = scenario.allocation
    if allocation.policy == "uncertainty" and kind not in ("svm", "logistic"):
        yield f"allocation.policy: uncertainty needs {NO_DISTANCE}"
    if kind != "svm" and allocation.receiver_processing:
        yield 'allocation.receiver_processing: it sets the penalties of an SVM; it needs model.kind = "svm"'
    if kind != "svm" and scenario.training.converged_after:
        yield 'training.converged_after: gradient steps always change the model; it needs model.kind = "svm"'
    federated_only = {
        "twin.deadline_s": scenario.is_twin,
        "control.policy": scenario.control.policy,
        "privacy.clip": scenario.privacy.clip,
        "training.buffer": scenario.buffer,
        "relay.mode": scenario.relay.mode != "forward",
        "relay.flight": scenario.relay.flight != "hover",
        "relay.backhaul": scenario.relay.backhaul != "ideal",
        "relay.battery_j": scenario.relay.battery_j,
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


def _federated(scenario: Scenario) -> Iterator[str]:
    if (scenario.scheduling.per_round or 0) > scenario.devices.count:
        yield f"scheduling.per_round: there are only {scenario.devices.count} devices"
    if RESOURCE_BLOCKS.holds(scenario):
        levels, blocks = scenario.channel.interference_w, scenario.resource_blocks
        if isinstance(levels, list) and len(levels) != blocks:
            yield f"channel.interference_w: it has {len(levels)} values, but allocation.blocks is {blocks}"
        if Feature.RESOURCE_BLOCKS not in build_link(scenario).gives:
            yield "channel.access: for blocks, your channel.uplink must be a subclass of airloom.ResourceBlockLink"
    relay = scenario.relay
    (low_m, high_m) = aerial.HEIGHTS_M
    if relay.backhaul == "radio" and not low_m <= scenario.geometry.uav_height_m <= high_m:
        yield f"relay.backhaul: its path loss holds for geometry.uav_height_m from {low_m:g} to {high_m:g}"
    if relay.backhaul_snr_db is not None and (relay.backhaul == "radio" or relay.mode == "aggregate"):
        yield "relay.backhaul_snr_db: a radio backhaul or an aggregating UAV sends bits, which take no noise"
    if scenario.devices.external and (
        scenario.channel.downlink != "free" or scenario.buffer or scenario.edge_rounds > 1
    ):
        yield "devices.external: such a device works from the one model that it is sent, without delay or noise"
