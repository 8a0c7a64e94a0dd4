"""The tables of the radio: `[channel]`, `[relay]` and `[allocation]`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from airloom_core.scenario.conditions import (
    CENTRALIZED,
    CHOOSES_SAMPLES,
    DIGITAL,
    FEDERATED,
    NOT_IDEAL,
    RADIO,
    TWIN,
    UAV,
)
from airloom_core.scenario.declarations import (
    ALWAYS,
    Derived,
    Implies,
    Synonyms,
    above_zero,
    belongs_to,
    is_set,
    is_unset,
    other_than,
)
from airloom_core.scenario.section import (
    MOST,
    Count,
    Decibels,
    DeviceNumber,
    Pluggable,
    Probability,
    Seconds,
    Section,
    UserPath,
)

Hertz = Annotated[float, Field(ge=1, le=1e15)]
_FADING = RADIO & other_than("channel.fading", "none")


class Channel(Section):
    """The uplink. The downlink is free and error-free."""

    uplink: Annotated[Literal["analog", "digital", "aircomp", "ideal"], ALWAYS] = "digital"
    """`ideal` delivers every value exactly, in no time and at no cost."""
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
    total_bandwidth_hz: Annotated[Hertz | None, NOT_IDEAL] = None
    """The band that a round's devices share. Unset, it is `bandwidth_hz` for each scheduled device on the
    digital uplink, and `bandwidth_hz` on the others."""
    noise_dbm_per_hz: Annotated[
        float,
        RADIO,
        (is_unset("channel.snr_db") & is_unset("channel.trace")) | TWIN,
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
    truncation_db: Annotated[Decibels, FEDERATED, belongs_to("channel.uplink", "aircomp")] = -10.0
    """Over the air, a device whose fade |h|² is below this stays silent."""

    @model_validator(mode="after")
    def _adds_no_fading_to_a_trace(self) -> Self:
        if self.trace and "fading" not in self.model_fields_set:
            vars(self)["fading"] = "none"  # a default, so the key still counts as unset
        return self

    @property
    def noise_w_per_hz(self) -> float:
        return float(10 ** (self.noise_dbm_per_hz / 10) / 1000)


class Relay(Section):
    """The UAV. In a twin the controller chooses the routes, and `devices` and `share` do not apply."""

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


class Allocation(Pluggable):
    """Who gets the resource blocks."""

    policy: Annotated[
        str | None,
        ALWAYS,
        Derived(lambda scenario: "importance" if CENTRALIZED.holds(scenario) else "weighted"),
    ] = None
    """Federated: `weighted` (the default), `equal`, `largest`, `importance`, `greedy`. Centralized:
    `importance` (the default), `equal`, `uncertainty`, `active`. Either: `module:name`."""
    blocks: Annotated[
        int | None,
        other_than("channel.uplink", "aircomp"),
        Derived(lambda scenario: 4000 if CENTRALIZED.holds(scenario) else scenario.devices.count),
        Synonyms("resource_blocks"),
    ] = Field(default=None, ge=1, le=1_000_000)
    """N: the blocks of a federated round (one per device when unset), or of a centralized run (4,000)."""
    also_at: Annotated[list[Count], CENTRALIZED] = Field(default_factory=list)
    """Centralized: smaller N whose results the run writes to budgets.csv as it passes them."""
    combining: Annotated[
        Literal["mrc", "zf"],
        other_than("channel.uplink", "digital", "aircomp", "ideal").worded('channel.uplink = "analog"'),
    ] = "mrc"
    """How copies are combined: by their SNR, or as a plain mean."""
    threshold_db: Annotated[Decibels, CENTRALIZED, belongs_to("allocation.policy", "equal")] = 0.0
    """Centralized `equal`: the SNR that every sample must reach."""
    high_db: Annotated[Decibels, CENTRALIZED, belongs_to("allocation.policy", "importance")] = 6.0
    """Centralized `importance`: the SNR that a misclassified sample must reach."""
    low_db: Annotated[Decibels, CENTRALIZED, belongs_to("allocation.policy", "importance")] = 3.0
    """Centralized `importance`: the SNR that any other must reach; -200 is none."""
    judge_again: Annotated[bool, CENTRALIZED, belongs_to("allocation.policy", "importance")] = False
    """Centralized `importance`: judge after each copy, not just the first."""
    alignment: Annotated[float, CENTRALIZED, belongs_to("allocation.policy", "uncertainty")] = Field(
        default=0.7, gt=0.5, lt=1
    )
    """Centralized `uncertainty`: the data-alignment probability p_c."""
    cap_db: Annotated[Decibels, CENTRALIZED, belongs_to("allocation.policy", "uncertainty")] = 6.0
    """Centralized `uncertainty`: the highest SNR asked for."""
    selection: Annotated[
        Literal["boundary", "gradient"], CHOOSES_SAMPLES, Implies("allocation.policy", "active")
    ] = "boundary"
    """Centralized `active`: a device sends the sample nearest the boundary, or the one that best follows the
    gradient of its own loss. `gradient` needs frequent broadcasts."""
    first_broadcast: Annotated[Count, CENTRALIZED, belongs_to("allocation.policy", "active")] = 100
    """Centralized `active`: the block of the first model broadcast."""
    broadcast_growth: Annotated[float, CENTRALIZED, belongs_to("allocation.policy", "active")] = Field(
        default=2.0, gt=1, le=MOST
    )
    """Centralized `active`: each broadcast comes this many times later than the last."""
    charge_broadcasts: Annotated[bool, CHOOSES_SAMPLES, Implies("allocation.policy", "active")] = False
    """Centralized `active`: a broadcast costs as many blocks as its values fill."""
    receiver_processing: Annotated[bool, CENTRALIZED] = False
    """Centralized: trust noisy samples less, and smooth images."""
