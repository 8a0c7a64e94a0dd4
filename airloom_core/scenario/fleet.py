"""The tables about the nodes themselves: `[devices]`, `[faults]` and `[recovery]`."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from airloom_core.scenario.section import Probability, Section

MAX_DEVICES = 100_000


class Devices(Section):
    """The devices or vehicles."""

    count: int = Field(default=10, ge=1, le=MAX_DEVICES)
    """K."""
    external: NonNegativeInt = 0
    """How many of them, counted from the last, are programs of your own that bring their own data."""
    power_w: PositiveFloat = 0.1
    """Transmit power; in a twin, the most."""
    cpu_hz: PositiveFloat = 2e9
    """Processor speed; in a twin, the most."""
    cycles_per_sample: PositiveFloat = 7000.0
    """C: cycles for one sample in one step."""
    kappa: PositiveFloat = 1e-28
    """κ: a cycle costs κ·f² joules."""


class Faults(Section):
    """Emulated faults, drawn from the seed."""

    dropout: Probability = 0.0
    """Chance that a device which was given blocks in a round stays silent."""
    stragglers: Probability = 0.0
    """Chance that a device computes slowly in a round; see `training.round_limit_s`."""
    slowdown: float = Field(default=10.0, ge=1)
    """How many times longer a straggler computes."""
    uav_outage: Probability = 0.0
    """Chance that the UAV is out for a round, when its devices fall back to the base station."""
    uav_outage_rounds: tuple[NonNegativeInt, NonNegativeInt] | None = None
    """The first and last round of a certain outage."""
    garbage_devices: list[NonNegativeInt] = Field(default_factory=list)
    """Devices that send garbage."""
    garbage: Literal["nan", "shape", "noise"] = "nan"
    """What they send: NaN or a wrong shape, which the AP rejects, or large noise, which it cannot tell."""


class Recovery(Section):
    """Real faults. These keys never change a result."""

    checkpoint_every_s: NonNegativeFloat = 10.0
    """Wall time between checkpoints."""
    wait_s: float = Field(default=120.0, gt=0, le=1e9)
    """Wall time that the AP waits for a missing node before the run fails."""
