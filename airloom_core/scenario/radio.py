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
    """How devices share the digital uplink. Under `fdma`, each has a part of the band. Under `tdma`, they use the
    whole band one after another. Under `blocks`, each uses one of `allocation.blocks` resource blocks, where uploads
    meet interference and can be lost. Unset, it is `tdma` under `fedcs` and `fedl`, except in a twin."""
    fading: Annotated[
        Literal["none", "rayleigh", "rician"],
        RADIO,
        Derived(lambda scenario: scenario.channel.fading, even_if_idle=True),
    ] = "rayleigh"
    """Small-scale fading, with unit mean power. Unset, it is `none` with a `trace`, which has its own fades."""
    snr_db: Annotated[Decibels | None, RADIO, is_unset("channel.trace")] = None
    """The mean SNR from every device to its station, at full power on `bandwidth_hz`. Unset, it follows from the
    geometry."""
    trace: Annotated[UserPath | None, ALWAYS] = None
    """A table of measured SNR over time, which replaces `snr_db`."""
    trace_column: Annotated[str | None, is_set("channel.trace")] = None
    """The SNR column of `trace`. Unset, it is found by its name."""
    trace_time_column: Annotated[str | None, is_set("channel.trace")] = None
    """The time column of `trace`. Unset, it is found by its name."""
    trace_unit: Annotated[Literal["db", "linear"] | None, is_set("channel.trace")] = None
    """Whether the SNR of `trace` is in dB or a linear ratio. It must be set if the file does not make that clear."""
    trace_time_unit: Annotated[
        Literal["s", "ms", "us", "ns", "min", "h", "days"] | None, is_set("channel.trace")
    ] = None
    """The unit of the times of `trace`, where they are numbers. Unset, it follows from the column's name."""
    trace_device_column: Annotated[str | None, is_set("channel.trace")] = None
    """The column of `trace` that says which device a row belongs to. Unset, it is found by its name."""
    rician_k_db: Annotated[Decibels, RADIO, belongs_to("channel.fading", "rician"), Synonyms("k_factor")] = (
        6.0
    )
    """The Rician K-factor, which is the line-of-sight power divided by the scattered power."""
    doppler_hz: Annotated[float | None, _FADING] = Field(default=None, gt=0, le=MOST)
    """The largest Doppler shift. If it is set, fades are correlated in time. Otherwise they are independent."""
    estimate_error: Annotated[float, _FADING] = Field(default=0.0, ge=0, lt=1)
    """The power of the error in the receiver's channel estimate, as a share of the scattered power."""
    bandwidth_hz: Annotated[Hertz, RADIO] = 1e6
    """The bandwidth of one device, unless `total_bandwidth_hz` is set. A given SNR refers to this bandwidth."""
    total_bandwidth_hz: Annotated[Hertz | None, RADIO] = None
    """The bandwidth that all devices of a round share. Unset, it is `bandwidth_hz` times the number of selected
    devices on the digital uplink, and `bandwidth_hz` on the other uplinks."""
    noise_dbm_per_hz: Annotated[
        float,
        RADIO,
        (is_unset("channel.snr_db") & is_unset("channel.trace")) | TWIN | CONTROLLED | RESOURCE_BLOCKS,
        Synonyms("n0", "noise_density", "noise_psd"),
    ] = Field(default=-174.0, ge=-300, le=0)
    """The noise power density at the receivers."""
    coherence_s: Annotated[
        float, DIGITAL, other_than("channel.fading", "none"), Synonyms("coherence_time")
    ] = Field(default=0.01, ge=1e-5, le=MOST)
    """The coherence time, which is how long a fade lasts on the digital uplink."""
    packet_bits: Annotated[Count, DIGITAL, above_zero("channel.packet_error_rate")] = 12_000
    """Size of a digital packet."""
    packet_error_rate: Annotated[float, DIGITAL, Synonyms("per", "bler")] = Field(default=0.0, ge=0, le=0.999)
    """The probability that a digital packet fails and is retransmitted."""
    propagation_s: Annotated[Seconds | None, NOT_IDEAL] = None
    """Propagation delay. Unset, it is distance over the speed of light, or 0 where the SNR is given."""
    jitter_s: Annotated[Seconds, NOT_IDEAL] = 0.0
    """The largest jitter. Each upload is delayed by a uniformly random time from 0 to this value."""

    @model_validator(mode="after")
    def _adds_no_fading_to_a_trace(self) -> Self:
        if self.trace and "fading" not in self.model_fields_set:
            vars(self)["fading"] = "none"  # a default, so the key still counts as unset
        return self

    @property
    def noise_w_per_hz(self) -> float:
        return float(10 ** (self.noise_dbm_per_hz / 10) / 1000)
