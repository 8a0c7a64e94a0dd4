"""The `[relay]` table."""

from typing import Annotated, Literal

from pydantic import Field

from airloom_core.scenario.conditions import CONTROLLED, FEDERATED, NOT_IDEAL, UAV
from airloom_core.scenario.declarations import (
    ALWAYS,
    Condition,
    Derived,
    Synonyms,
    belongs_to,
    is_unset,
    other_than,
)
from airloom_core.scenario.section import Count, Decibels, DeviceNumber, Pluggable, Probability, Seconds
from airloom_core.scenario.world import Point

MAX_UAVS = 64
_NO_TWIN = is_unset("twin.deadline_s")
_FLIES = UAV & Condition(lambda scenario: not scenario.relay.mast, "relay.mast = false")
_RADIO_BACKHAUL = FEDERATED & UAV & NOT_IDEAL


class Relay(Pluggable):
    """The UAVs. In a twin the controller chooses the routes, and `devices`, `share` and `association` do not apply."""

    count: Annotated[int | None, ALWAYS, Synonyms("uavs", "num_uavs")] = Field(
        default=None, ge=0, le=MAX_UAVS
    )
    """How many UAVs there are. Unset, it is the number of places in `geometry.uav_m` if that is a list, and
    otherwise 1 in a twin or if any device is relayed."""
    association: Annotated[
        Literal["given", "strongest"] | None,
        _NO_TWIN,
        UAV,
        Derived(lambda scenario: "given" if scenario.relayed_devices else "strongest"),
    ] = None
    """How devices are associated with stations. Under `given`, the devices of `devices` or `share` use their
    strongest UAV, and the others use the base station. Under `strongest`, every device uses its strongest station.
    Unset, it is `given` if `devices` or `share` names any device."""
    devices: Annotated[list[DeviceNumber], _NO_TWIN, other_than("relay.association", "strongest")] = Field(
        default_factory=list
    )
    """The numbers of the devices that send through a UAV."""
    share: Annotated[Probability, _NO_TWIN] = 0.0
    """The share of the devices that send through a UAV, in place of `devices`. They are the ones with the highest
    numbers."""
    mode: Annotated[Literal["forward", "aggregate"], FEDERATED, UAV] = "forward"
    """Whether a UAV forwards each upload, or averages its devices' updates and sends one model on."""
    edge_rounds: Annotated[Count, FEDERATED, UAV, belongs_to("relay.mode", "aggregate")] = 1
    """The number of rounds in which each station averages only its own devices, before the AP averages the stations'
    models."""
    flight: Annotated[str, FEDERATED, _FLIES, Synonyms("trajectory")] = "hover"
    """How the UAVs choose their destinations: `hover`, `waypoints`, `follow`, `planned` or `module:name`."""
    waypoints_m: Annotated[
        list[Point] | list[list[Point]] | None, FEDERATED, _FLIES, belongs_to("relay.flight", "waypoints")
    ] = None
    """A list of [x, y] to fly through, or one such list for each UAV. If the last waypoint equals the first, the
    route repeats until the run ends."""
    max_speed_m_per_s: Annotated[
        float, FEDERATED, _FLIES, other_than("relay.flight", "hover") | CONTROLLED
    ] = Field(default=20.0, ge=1e-3, le=1e3)
    """The speed at which a UAV flies until it has arrived."""
    mast: Annotated[bool, UAV] = False
    """Whether the relays stand on masts. Such an edge server does not move, and spends nothing on propulsion."""
    hover_power_w: Annotated[float | None, _FLIES] = Field(default=None, ge=0, le=1e9)
    """The propulsion power when hovering. The power at every other speed is scaled by the same factor. Unset, it is
    the rotary-wing model's 168.48 W."""
    battery_j: Annotated[float | None, FEDERATED, _FLIES] = Field(default=None, ge=1e-6, le=1e15)
    """The energy that each UAV has for propulsion. When that is spent, the UAV is out of service for the rest of the
    run."""
    delay_s: Annotated[Seconds, UAV, NOT_IDEAL] = 0.0005
    """The delay from a UAV to the base station, in addition to any airtime on the backhaul."""
    backhaul: Annotated[Literal["ideal", "radio"], _RADIO_BACKHAUL] = "ideal"
    """The link from a UAV to the base station. `ideal` only adds `delay_s`. `radio` is a digital link with path
    loss, on which a UAV sends its payloads one after another."""
    backhaul_bandwidth_hz: Annotated[float, _RADIO_BACKHAUL, belongs_to("relay.backhaul", "radio")] = Field(
        default=1e7, ge=1, le=1e15
    )
    """The bandwidth of each UAV's `radio` backhaul."""
    backhaul_power_w: Annotated[float, _RADIO_BACKHAUL, belongs_to("relay.backhaul", "radio")] = Field(
        default=1.0, ge=1e-15, le=1e6
    )
    """A UAV's transmit power on the `radio` backhaul."""
    backhaul_snr_db: Annotated[Decibels | None, UAV, other_than("channel.uplink", "digital", "ideal")] = None
    """The SNR at which a UAV forwards analog values. Its inverse is added to their noise variance. Unset, forwarding
    adds no noise."""
