"""The link that a scenario names."""

from airloom_core import plugins
from airloom_core.channel import transceivers
from airloom_core.errors import BadInput
from airloom_core.links.aircomp import TRANSCEIVER_KEY, AircompLink
from airloom_core.links.analog import AnalogLink
from airloom_core.links.broadband import BroadbandLink, OneBitLink
from airloom_core.links.digital import DigitalLink
from airloom_core.links.ideal import IdealLink
from airloom_core.links.link import Link
from airloom_core.links.resource_blocks import ResourceBlockLink
from airloom_core.scenario.schema import Scenario

KEY = "channel.uplink"
LINKS: plugins.Builtins = {
    "digital": DigitalLink,
    "analog": AnalogLink,
    "aircomp": AircompLink,
    "ideal": IdealLink,
}
BROADBAND = {"baa": BroadbandLink, "one_bit": OneBitLink}
"""These transceivers treat each value apart, so each is a link of its own."""
TRANSCEIVERS: plugins.Builtins = {
    "inversion": transceivers.inversion,
    "optimal": transceivers.optimal,
    "fixed_gain": transceivers.FixedGain,
    **BROADBAND,
}


def build_link(scenario: Scenario) -> Link:
    """Call this inside `own_code.importing`."""
    links = {**LINKS, "digital": ResourceBlockLink} if scenario.channel.access == "blocks" else LINKS
    link = plugins.build(KEY, scenario.channel.uplink, links, scenario.channel, seed=scenario.seed)
    if not isinstance(link, Link):
        raise BadInput(f"{KEY}: this must be a subclass of airloom.Link")
    built = _with_transceiver(link, scenario) if isinstance(link, AircompLink) else link
    built.scenario = scenario
    return built


def _with_transceiver(link: AircompLink, scenario: Scenario) -> AircompLink:
    channel, name = scenario.channel, scenario.channel.transceiver
    if name not in BROADBAND:
        link.transceiver = plugins.build(TRANSCEIVER_KEY, name, TRANSCEIVERS, channel, seed=scenario.seed)
        if not callable(link.transceiver):
            raise BadInput(f"{TRANSCEIVER_KEY}: {type(link.transceiver).__name__} needs a __call__ method")
        return link
    for other, used in (
        ("channel.antennas above 1", channel.antennas > 1),
        ("channel.doppler_hz", channel.doppler_hz and channel.fading != "none"),
        ("a link of your own", type(link) is not AircompLink),
    ):
        if used:
            raise BadInput(
                f"{TRANSCEIVER_KEY}: {name} draws an independent fade at one antenna for each value, so it cannot go "
                f"with {other}; use inversion, optimal or fixed_gain"
            )
    if name == "one_bit" and scenario.devices.external:
        raise BadInput(f"{TRANSCEIVER_KEY}: one_bit needs signs, and devices.external send whole values")
    return BROADBAND[name]()
