"""The keys of `[channel]` that describe the downlink."""

from typing import Annotated, Literal

from pydantic import Field

from airloom_core.scenario.conditions import CHARGES_BROADCASTS, COMPUTING, FEDERATED
from airloom_core.scenario.declarations import Derived, Implies, is_unset, one_of, other_than
from airloom_core.scenario.section import Decibels, Section

_COSTS = FEDERATED & other_than("channel.downlink", "free")
_CODED_BROADCASTS = CHARGES_BROADCASTS & one_of("allocation.broadcast_coding", "changes")
_DIGITAL = (FEDERATED & one_of("channel.downlink", "digital"), Implies("channel.downlink", "digital"))


class DownlinkKeys(Section):
    downlink: Annotated[Literal["free", "digital", "analog"], COMPUTING] = "free"
    """How the model reaches the devices. `free` takes no time and has no errors. `digital` takes time, and a device
    that fails to decode it trains on its old model. `analog` takes time, and adds noise to each device's copy. In
    centralized learning, `digital` makes the broadcasts of `active` use blocks."""
    downlink_power_w: Annotated[float, _COSTS, is_unset("channel.downlink_snr_db")] = Field(
        default=1.0, ge=1e-15, le=1e6
    )
    """A station's transmit power. The downlink has the same mean gain as the uplink."""
    downlink_snr_db: Annotated[
        Decibels | None,
        (_COSTS | _CODED_BROADCASTS).worded(
            'channel.downlink other than "free", or allocation.charge_broadcasts = true'
        ),
        Implies("channel.downlink", "digital"),
        Derived(lambda scenario: 20.0 if _CODED_BROADCASTS.holds(scenario) else None),
    ] = None
    """The mean SNR of the broadcast at every device. It replaces `downlink_power_w` and the gain. Unset, it is 20 in
    centralized learning."""
    downlink_margin_db: Annotated[
        Decibels | None,
        _DIGITAL,
        is_unset("channel.downlink_bits_per_s_per_hz"),
        Derived(lambda scenario: 0.0 if scenario.channel.fading == "none" else 10.0),
    ] = None
    """The fade margin of a `digital` broadcast. A station sends at the rate that its weakest device can still decode
    in a fade of this depth. Unset, it is 10 with fading and 0 without."""
    downlink_bits_per_s_per_hz: Annotated[float | None, _DIGITAL] = Field(default=None, ge=1e-6, le=100)
    """A fixed spectral efficiency for a `digital` broadcast, in place of the one that follows from the fade
    margin."""
