"""The `[relay]` table."""

from typing import Annotated

from pydantic import Field

from airloom_core.scenario.conditions import (
    NOT_IDEAL,
    UAV,
)
from airloom_core.scenario.declarations import (
    ALWAYS,
    Synonyms,
    is_unset,
    other_than,
)
from airloom_core.scenario.section import (
    Decibels,
    DeviceNumber,
    Probability,
    Seconds,
    Section,
)


class Relay(Section):
    """The UAV. In a twin the controller chooses the routes, and `devices` and `share` do not apply."""

    count: Annotated[int | None, ALWAYS, Synonyms("uavs", "num_uavs")] = Field(default=None, ge=0, le=1)
    """How many UAVs there are. Unset, there is one in a twin, or if any device is relayed."""
    devices: Annotated[list[DeviceNumber], is_unset("twin.deadline_s")] = Field(default_factory=list)
    """Devices that go through the UAV."""
    share: Annotated[Probability, is_unset("twin.deadline_s")] = 0.0
    """In place of `devices`: the share of the devices, counted from the last, that do."""
    delay_s: Annotated[Seconds, UAV, NOT_IDEAL] = 0.0005
    """Time that the second hop adds, δ_t."""
    backhaul_snr_db: Annotated[Decibels | None, UAV, other_than("channel.uplink", "digital", "ideal")] = None
    """SNR of the second hop for analog values, which adds its inverse to their variance; unset is ideal."""
    hover_power_w: Annotated[float, UAV, NOT_IDEAL] = Field(default=168.0, ge=0, le=1e9)
    """Power to hover, reported apart from the devices' energy."""
