"""The tables about the nodes themselves: `[devices]`, `[faults]` and `[recovery]`."""

from typing import TYPE_CHECKING, Annotated, Literal, cast

from pydantic import Field

from airloom_core.scenario.conditions import (
    COMPUTING,
    FEDERATED,
    RADIO,
    TWIN,
    UAV,
)
from airloom_core.scenario.declarations import (
    ALWAYS,
    Derived,
    Synonyms,
    above_zero,
    is_set,
)
from airloom_core.scenario.section import (
    MAX_DEVICES,
    MOST,
    DeviceNumber,
    Probability,
    Section,
)

if TYPE_CHECKING:
    Cycles = float  # a run fills it in before any node starts
else:
    Cycles = Annotated[float, Field(ge=1e-9, le=1e15)] | None

RoundNumber = Annotated[int, Field(ge=0, le=MOST)]


class Devices(Section):
    """The devices or vehicles."""

    count: Annotated[
        int, ALWAYS, Synonyms("clients", "num_clients", "n_clients", "num_devices", "num_users", "vehicles")
    ] = Field(default=10, ge=1, le=MAX_DEVICES)
    """K."""
    external: Annotated[DeviceNumber, ALWAYS] = 0
    """How many of them, counted from the last, are programs of your own that bring their own data."""
    power_w: Annotated[float, RADIO, Synonyms("tx_power", "transmit_power")] = Field(
        default=0.1, ge=1e-15, le=1e6
    )
    """Transmit power; in a twin, the most."""
    cpu_hz: Annotated[float, COMPUTING, Synonyms("cpu_frequency", "cpu_freq")] = Field(
        default=2e9, ge=1, le=1e18
    )
    """Processor speed; in a twin, the most."""
    cycles_per_sample: Annotated[Cycles, COMPUTING, Derived(even_if_idle=True)] = cast(Cycles, None)
    """C: cycles for one sample in one step. Unset, it follows from the operations of the model, and is
    7,000 for logistic regression on MNIST."""
    kappa: Annotated[float, COMPUTING] = Field(default=1e-28, ge=1e-50, le=1e-6)
    """κ: a cycle costs κ·f² joules."""


class Faults(Section):
    """Emulated faults, drawn from the seed."""

    dropout: Annotated[Probability, ALWAYS] = 0.0
    """Chance that a device which was given blocks in a round stays silent."""
    stragglers: Annotated[Probability, FEDERATED] = 0.0
    """Chance that a device computes slowly in a round; see `training.round_limit_s`."""
    slowdown: Annotated[float, above_zero("faults.stragglers") | TWIN] = Field(default=10.0, ge=1, le=MOST)
    """How many times longer a straggler computes."""
    uav_outage: Annotated[Probability, UAV] = 0.0
    """Chance that the UAV is out for a round, when its devices fall back to the base station."""
    uav_outage_rounds: Annotated[tuple[RoundNumber, RoundNumber] | None, UAV] = None
    """The first and last round of a certain outage."""
    garbage_devices: Annotated[list[DeviceNumber], ALWAYS] = Field(default_factory=list)
    """Devices that send garbage."""
    garbage: Annotated[Literal["nan", "shape", "noise"], is_set("faults.garbage_devices")] = "nan"
    """What they send: NaN or a wrong shape, which the AP rejects, or large noise, which it cannot tell."""


class Recovery(Section):
    """Real faults. These keys never change a result."""

    checkpoint_every_s: Annotated[float, ALWAYS] = Field(default=10.0, ge=0, le=MOST)
    """Wall time between checkpoints."""
    wait_s: Annotated[float, ALWAYS] = Field(default=120.0, gt=0, le=1e9)
    """Wall time that the AP waits for a missing node before the run fails."""
