"""The tables of the radio: `[channel]`, `[relay]` and `[allocation]`."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from airloom_core.scenario.section import Decibels, Pluggable, Probability, Section, UserPath


class Channel(Section):
    """The uplink. The downlink is free and error-free."""

    uplink: Literal["analog", "digital", "aircomp", "ideal"] = "digital"
    """`ideal` delivers every value exactly, in no time and at no cost."""
    fading: Literal["none", "rayleigh", "rician"] = "rayleigh"
    """Small-scale fading, with unit mean power."""
    snr_db: Decibels | None = None
    """Mean SNR of every first hop at full power. Unset, it follows from the geometry."""
    trace: UserPath | None = None
    """A CSV file of measured SNR in dB, which replaces `snr_db` over time."""
    trace_column: str | None = None
    """The SNR column of `trace`; found by its name when unset."""
    trace_time_column: str | None = None
    """The time column of `trace`; found by its name when unset."""
    trace_unit: Literal["db", "linear"] | None = None
    """Whether the SNR of `trace` is in dB or a plain ratio. It must be set where the file leaves it in doubt."""
    trace_time_unit: Literal["s", "ms", "us", "ns", "min", "h", "days"] | None = None
    """The unit of the times of `trace`, where they are numbers. Unset, it follows from the column's name."""
    trace_device_column: str | None = None
    """The column of `trace` that says whose measurement a row is; found by its name when unset."""
    rician_k_db: Decibels = 6.0
    """Line-of-sight power over scattered power, for `rician`."""
    doppler_hz: PositiveFloat | None = None
    """Largest Doppler shift. Set, fades are correlated in time; unset, they are independent."""
    estimate_error: float = Field(default=0.0, ge=0, lt=1)
    """Share of the scattered power that the receiver's channel estimate misses."""
    bandwidth_hz: PositiveFloat = 1e6
    """The band of one device, B."""
    noise_dbm_per_hz: float = Field(default=-174.0, ge=-300, le=0)
    """Noise density at the receivers."""
    coherence_s: float = Field(default=0.01, ge=1e-5)
    """How long a fade lasts on the digital uplink."""
    packet_bits: PositiveInt = 12_000
    """Size of a digital packet."""
    packet_error_rate: float = Field(default=0.0, ge=0, le=0.999)
    """Chance that a digital packet fails and is sent again."""
    propagation_s: NonNegativeFloat | None = None
    """Propagation delay. Unset, it is distance over the speed of light, or 0 where the SNR is given."""
    jitter_s: NonNegativeFloat = 0.0
    """Each delivery is later by a uniform draw up to this."""
    truncation_db: Decibels = -10.0
    """Over the air, a device whose fade |h|² is below this stays silent."""

    @property
    def noise_w_per_hz(self) -> float:
        return float(10 ** (self.noise_dbm_per_hz / 10) / 1000)


class Relay(Section):
    """The UAV. In a twin the controller chooses the routes, and `devices` and `share` do not apply."""

    devices: list[NonNegativeInt] = Field(default_factory=list)
    """Devices that go through the UAV."""
    share: Probability = 0.0
    """In place of `devices`: the share of the devices, counted from the last, that do."""
    delay_s: NonNegativeFloat = 0.0005
    """Time that the second hop adds, δ_t."""
    backhaul_snr_db: Decibels | None = None
    """SNR of the second hop for analog values, which adds its inverse to their variance; unset is ideal."""
    hover_power_w: NonNegativeFloat = 168.0
    """Power to hover, reported apart from the devices' energy."""


class Allocation(Pluggable):
    """Who gets the resource blocks."""

    policy: str | None = None
    """Federated: `weighted` (the default), `equal`, `largest`, `importance`, `greedy`. Centralized:
    `importance` (the default), `equal`, `uncertainty`, `active`. Either: `module:name`."""
    blocks: int | None = Field(default=None, ge=1, le=1_000_000)
    """N: the blocks of a federated round (one per device when unset), or of a centralized run (4,000)."""
    also_at: list[PositiveInt] = Field(default_factory=list)
    """Centralized: smaller N whose results the run writes to budgets.csv as it passes them."""
    combining: Literal["mrc", "zf"] = "mrc"
    """How copies are combined: by their SNR, or as a plain mean."""
    threshold_db: Decibels = 0.0
    """Centralized `equal`: the SNR that every sample must reach."""
    high_db: Decibels = 6.0
    """Centralized `importance`: the SNR that a misclassified sample must reach."""
    low_db: Decibels = 3.0
    """Centralized `importance`: the SNR that any other must reach; -200 is none."""
    judge_again: bool = False
    """Centralized `importance`: judge after each copy, not just the first."""
    alignment: float = Field(default=0.7, gt=0.5, lt=1)
    """Centralized `uncertainty`: the data-alignment probability p_c."""
    cap_db: Decibels = 6.0
    """Centralized `uncertainty`: the highest SNR asked for."""
    selection: Literal["boundary", "gradient"] = "boundary"
    """Centralized `active`: a device sends the sample nearest the boundary, or the one that best follows the
    gradient of its own loss. `gradient` needs frequent broadcasts."""
    first_broadcast: PositiveInt = 100
    """Centralized `active`: the block of the first model broadcast."""
    broadcast_growth: float = Field(default=2.0, gt=1)
    """Centralized `active`: each broadcast comes this many times later than the last."""
    charge_broadcasts: bool = False
    """Centralized `active`: a broadcast costs as many blocks as its values fill."""
    receiver_processing: bool = False
    """Centralized: trust noisy samples less, and smooth images."""
