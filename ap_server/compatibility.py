"""The one check that the components of a federated run fit together, by what each needs, gives and removes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from airloom_core import plugins
from airloom_core.learning.algorithms.fedavg import FedAvg
from airloom_core.learning.catalogue import COMPRESSORS, MODELS, build_algorithm, build_compressor
from airloom_core.links.aircomp import TRANSCEIVER_KEY
from airloom_core.links.broadband import BroadbandLink
from airloom_core.links.catalogue import KEY, build_link
from airloom_core.links.digital import DigitalLink
from airloom_core.links.link import Link
from airloom_core.needs import FROM_LINKS, Feature
from airloom_core.scenario.schema import Scenario
from airloom_core.user_calls import is_built_in
from ap_server.control import policies
from ap_server.engine.shared_band import later_orders_matter


class Component(NamedTuple):
    key: str
    name: str
    needs: frozenset[Feature] = frozenset()
    removes: frozenset[Feature] = frozenset()


def conflicts(scenario: Scenario) -> Iterator[str]:
    """Building the components also refuses names that lead nowhere, and settings that they do not take."""
    link = build_link(scenario)
    channel = scenario.channel
    components = [
        Component(KEY, channel.uplink, removes=FROM_LINKS - link.gives),
        _declared(TRANSCEIVER_KEY, channel.transceiver, link)
        if isinstance(link, BroadbandLink)
        else _declared(KEY, channel.uplink, link),
        _declared(TRANSCEIVER_KEY, channel.transceiver, getattr(link, "transceiver", None)),
        *_components(scenario, link),
    ]
    yield from _clashing_keys(scenario, link)
    for one in components:
        for other in (other for other in components if other is not one):
            for feature in sorted(one.needs & other.removes, key=lambda feature: feature.name)[:1]:
                yield f"{one.key}: {one.name} needs {feature.value}; {other.key} = {other.name} rules that out"


def _clashing_keys(scenario: Scenario, link: Link) -> Iterator[str]:
    relay = scenario.relay
    decodes = scenario.uses_relay and (relay.mode == "aggregate" or relay.backhaul == "radio")
    if relay.backhaul_snr_db is not None and decodes and Feature.BITS not in link.gives:
        yield (
            "relay.backhaul_snr_db: it is for a UAV that amplifies and forwards; "
            'with relay.mode = "aggregate" or relay.backhaul = "radio", a UAV sends exact values'
        )
    if scenario.control.policy in ("fedcs", "fedl", "oort") and Feature.RESOURCE_BLOCKS in link.gives:
        yield (
            f"control.policy: {scenario.control.policy} chooses each device's band, but a resource block has a fixed "
            'one; set channel.access to "tdma" or "fdma"'
        )
    times_itself = isinstance(link, DigitalLink) and (
        type(link).plan is not DigitalLink.plan or type(link).airtime is not DigitalLink.airtime
    )
    if scenario.buffer and times_itself and not is_built_in(link) and later_orders_matter(scenario, link):
        yield (
            f"{KEY}: your link's plan and airtime would not be used, as buffered rounds time uploads themselves "
            "on a shared band, with a radio backhaul or with UAVs that may fly"
        )


def _components(scenario: Scenario, link: Link) -> Iterator[Component]:
    algorithm = build_algorithm(scenario)
    allocation = scenario.allocation
    kind = scenario.model.kind
    yield _declared("scheduling.policy", scenario.scheduling.policy, policies.build_scheduler(scenario))
    yield _declared("control.policy", scenario.control.policy, policies.build_policy(scenario))
    yield _declared("model.kind", kind, kind and plugins.find("model.kind", kind, MODELS))
    yield _declared(
        "aggregation.rule",
        scenario.aggregation.rule,
        policies.build_aggregator(scenario),
        Feature.SINGLE_UPDATES,
    )
    if build_compressor(scenario):
        key = "compression.method"
        method = scenario.compression.method
        yield _declared(key, method, plugins.find(key, method, COMPRESSORS), Feature.BITS)
    own = _declared("training.algorithm", scenario.training.algorithm, algorithm)
    yield own._replace(
        needs=own.needs
        | _if(type(algorithm).train is not FedAvg.train, Feature.GRADIENT_STEPS)
        | _if(algorithm.exchanges_gradients, Feature.LOSSES, Feature.SAME_MODEL),
        removes=own.removes | _if(algorithm.exchanges_gradients, Feature.EARLY_UPDATES),
    )
    # What a block policy does to the weights and to the fades, it does in time slots only.
    in_slots = Feature.COPIES in link.gives
    channel = scenario.channel
    policy = _declared(
        "allocation.policy", allocation.policy, policies.build_block_policy(scenario), Feature.BLOCKS
    )
    yield policy._replace(removes=policy.removes if in_slots else frozenset())
    if in_slots and channel.fading != "none" and not channel.doppler_hz:
        moves = frozenset({Feature.OWN_FADES})
        if allocation.policy not in (None, "weighted"):
            yield Component(policy.key, policy.name, removes=moves)
        elif (allocation.blocks or scenario.devices.count) < scenario.devices.count:
            yield Component("allocation.blocks", str(allocation.blocks), removes=moves)
    if clip := scenario.privacy.clip:
        # Where the channel's noise counts, every device reports the same norm.
        hidden = _if(link.counts_noise, Feature.EARLY_UPDATES) | {Feature.LOSSES, Feature.MEAN_BY_SIZE}
        yield Component("privacy.clip", f"{clip:g}", frozenset({Feature.SYNCHRONOUS_ROUNDS}), hidden)
    yield from _timing(scenario)
    if scenario.devices.external:  # their grants cannot name an older model, or a noisy one
        yield Component("devices.external", "an external device", frozenset({Feature.SAME_MODEL}))
    if scenario.is_twin:
        needs = frozenset({Feature.OWN_BANDS, Feature.GRADIENT_STEPS, Feature.LOSSES, Feature.SAME_MODEL})
        yield Component("twin.deadline_s", "a twin", needs, frozenset({Feature.EARLY_UPDATES}))


def _timing(scenario: Scenario) -> Iterator[Component]:
    """The keys that change which model a device works from, and where updates are averaged."""
    relay = scenario.relay
    stale = frozenset({Feature.SAME_MODEL})
    if scenario.channel.downlink != "free":
        yield Component("channel.downlink", scenario.channel.downlink, removes=stale)
    if scenario.relays_aggregate:
        single = frozenset({Feature.SINGLE_UPDATES})
        yield Component("relay.mode", "aggregate", needs=single, removes=single)
    if scenario.edge_rounds > 1:
        needs = frozenset({Feature.SAME_MODEL, Feature.SYNCHRONOUS_ROUNDS})
        yield Component("relay.edge_rounds", str(relay.edge_rounds), needs, stale | {Feature.EARLY_UPDATES})
    if scenario.buffer:
        removes = stale | {Feature.SYNCHRONOUS_ROUNDS, Feature.EARLY_UPDATES, Feature.BLOCKS}
        # Without Doppler, the fade that an upload will meet is not known when its device is picked.
        channel = scenario.channel
        fades = channel.uplink != "ideal" and channel.fading != "none" and not channel.doppler_hz
        removes |= _if(fades, Feature.OWN_FADES)
        yield Component("training.buffer", str(scenario.buffer), frozenset({Feature.ANY_TIME}), removes)


def _if(condition: bool, *features: Feature) -> frozenset[Feature]:
    return frozenset(features * condition)


def _declared(key: str, name: str | None, component: Any, *usually_needs: Feature) -> Component:
    target = getattr(component, "func", component)  # a function with its settings
    needs, removes = getattr(target, "needs", usually_needs), getattr(target, "removes", ())
    return Component(key, str(name), frozenset(needs), frozenset(removes))
