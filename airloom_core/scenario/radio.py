"""The `[channel]` table."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from airloom_core.scenario.conditions import (
    CONTROLLED,
    DIGITAL,
    FEDERATED,
    NOT_IDEAL,
    RADIO,
    RESOURCE_BLOCKS,
    TWIN,
)
from airloom_core.scenario.control import usual_access
from airloom_core.scenario.declarations import (
    ALWAYS,
    Derived,
    Synonyms,
    above_zero,
    belongs_to,
    is_set,
    is_unset,
    other_than,
)
from airloom_core.scenario.digital import DigitalKeys
from airloom_core.scenario.downlink import DownlinkKeys
from airloom_core.scenario.receiver import ReceiverKeys
from airloom_core.scenario.section import (
    MOST,
    Count,
    Decibels,
    Pluggable,
    Seconds,
    UserPath,
)

Hertz = Annotated[float, Field(ge=1, le=1e15)]
_FADING = RADIO & other_than("channel.fading", "none")


class Channel(DownlinkKeys, ReceiverKeys, DigitalKeys, Pluggable):
    """The uplink and the downlink."""

    uplink: Annotated[str, ALWAYS] = "digital"
    """`digital`, `analog`, `aircomp`, `ideal` or `module:name`. `ideal` delivers every value exactly, in no time
    and at no cost."""
    access: Annotated[Literal["fdma", "tdma", "blocks"], FEDERATED, DIGITAL, Derived(usual_access)] = "fdma"
    """How a digital band is shared: side by side on a part each, in turn on all of it, or as
    `allocation.blocks` resource blocks, on which uploads meet interference and can be lost. Unset, it is
    `tdma` under `fedcs` and `fedl`, except in a twin."""
    fading: Annotated[
        Literal["none", "rayleigh", "rician"],
        RADIO,
        Derived(lambda scenario: scenario.channel.fading, even_if_idle=True),
    ] = "rayleigh"
    """Small-scale fading, with unit mean power. Unset, it is `none` with a `trace`, which has its own fades."""
    snr_db: Annotated[Decibels | None, RADIO, is_unset("channel.trace")] = None
    """Mean SNR of every first hop at full power. Unset, it follows from the geometry."""
    trace: Annotated[UserPath | None, ALWAYS] = None
    """A CSV file of measured SNR in dB, which replaces `snr_db` over time."""
    trace_column: Annotated[str | None, is_set("channel.trace")] = None
    """The SNR column of `trace`; found by its name when unset."""
    trace_time_column: Annotated[str | None, is_set("channel.trace")] = None
    """The time column of `trace`; found by its name when unset."""
    trace_unit: Annotated[Literal["db", "linear"] | None, is_set("channel.trace")] = None
    """Whether the SNR of `trace` is in dB or a plain ratio. It must be set where the file leaves it in doubt."""
    trace_time_unit: Annotated[
        Literal["s", "ms", "us", "ns", "min", "h", "days"] | None, is_set("channel.trace")
    ] = None
    """The unit of the times of `trace`, where they are numbers. Unset, it follows from the column's name."""
    trace_device_column: Annotated[str | None, is_set("channel.trace")] = None
    """The column of `trace` that says whose measurement a row is; found by its name when unset."""
    rician_k_db: Annotated[Decibels, RADIO, belongs_to("channel.fading", "rician"), Synonyms("k_factor")] = (
        6.0
    )
    """Line-of-sight power over scattered power, for `rician`."""
    doppler_hz: Annotated[float | None, _FADING] = Field(default=None, gt=0, le=MOST)
    """Largest Doppler shift. Set, fades are correlated in time; unset, they are independent."""
    estimate_error: Annotated[float, _FADING] = Field(default=0.0, ge=0, lt=1)
    """Share of the scattered power that the receiver's channel estimate misses."""
    bandwidth_hz: Annotated[Hertz, RADIO] = 1e6
    """The band of one device, B."""
    total_bandwidth_hz: Annotated[Hertz | None, RADIO] = None
    """The band that a round's devices share. Unset, it is `bandwidth_hz` for each scheduled device on the
    digital uplink, and `bandwidth_hz` on the others."""
    noise_dbm_per_hz: Annotated[
        float,
        RADIO,
        (is_unset("channel.snr_db") & is_unset("channel.trace")) | TWIN | CONTROLLED | RESOURCE_BLOCKS,
        Synonyms("n0", "noise_density", "noise_psd"),
    ] = Field(default=-174.0, ge=-300, le=0)
    """Noise density at the receivers."""
    coherence_s: Annotated[
        float, DIGITAL, other_than("channel.fading", "none"), Synonyms("coherence_time")
    ] = Field(default=0.01, ge=1e-5, le=MOST)
    """How long a fade lasts on the digital uplink."""
    packet_bits: Annotated[Count, DIGITAL, above_zero("channel.packet_error_rate")] = 12_000
    """Size of a digital packet."""
    packet_error_rate: Annotated[float, DIGITAL, Synonyms("per", "bler")] = Field(default=0.0, ge=0, le=0.999)
    """Chance that a digital packet fails and is sent again."""
    propagation_s: Annotated[Seconds | None, NOT_IDEAL] = None
    """Propagation delay. Unset, it is distance over the speed of light, or 0 where the SNR is given."""
    jitter_s: Annotated[Seconds, NOT_IDEAL] = 0.0
    """Each delivery is later by a uniform draw up to this."""

    @model_validator(mode="after")
    def _adds_no_fading_to_a_trace(self) -> Self:
        if self.trace and "fading" not in self.model_fields_set:
            vars(self)["fading"] = "none"  # a default, so the key still counts as unset
        return self

    @property
    def noise_w_per_hz(self) -> float:
        return float(10 ** (self.noise_dbm_per_hz / 10) / 1000)
