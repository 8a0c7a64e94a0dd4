"""The link that a scenario names."""

from airloom_core import plugins
from airloom_core.errors import BadInput
from airloom_core.links.aircomp import AircompLink
from airloom_core.links.analog import AnalogLink
from airloom_core.links.digital import DigitalLink
from airloom_core.links.ideal import IdealLink
from airloom_core.links.link import Link
from airloom_core.scenario.schema import Scenario

KEY = "channel.uplink"
LINKS: plugins.Builtins = {
    "digital": DigitalLink,
    "analog": AnalogLink,
    "aircomp": AircompLink,
    "ideal": IdealLink,
}


def build_link(scenario: Scenario) -> Link:
    """Call this inside `own_code.importing`."""
    link = plugins.build(KEY, scenario.channel.uplink, LINKS, scenario.channel, seed=scenario.seed)
    if not isinstance(link, Link):
        raise BadInput(f"{KEY}: this must be a subclass of airloom.Link")
    link.scenario = scenario
    return link
