"""The tables about the nodes themselves: `[devices]`, `[faults]` and `[recovery]`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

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
from airloom_core.scenario.per_device import PerDevice, between
from airloom_core.scenario.section import (
    MAX_DEVICES,
    MOST,
    DeviceNumber,
    Probability,
    Section,
    UserPath,
)

RoundNumber = Annotated[int, Field(ge=0, le=MOST)]


class Devices(Section):
    """The devices or vehicles.

    Each key from `power_w` to `battery_j` takes a number, a list with one for each device, or a distribution:
    `{uniform = [a, b]}`, `{log_uniform = [a, b]}` or `{choice = [...]}`.
    """

    count: Annotated[
        int, ALWAYS, Synonyms("clients", "num_clients", "n_clients", "num_devices", "num_users", "vehicles")
    ] = Field(default=10, ge=1, le=MAX_DEVICES)
    """K. Unset, it is the length of a list or a `table` that has an entry for each device, if there is one."""
    external: Annotated[DeviceNumber, ALWAYS] = 0
    """How many of them, counted from the last, are programs of your own that bring their own data."""
    power_w: Annotated[PerDevice, between(1e-15, 1e6), RADIO, Synonyms("tx_power", "transmit_power")] = 0.1
    """Transmit power; under a controller or in a twin, the most."""
    cpu_hz: Annotated[PerDevice, between(1, 1e18), COMPUTING, Synonyms("cpu_frequency", "cpu_freq")] = 2e9
    """Processor speed; under a controller or in a twin, the most."""
    cycles_per_sample: Annotated[
        PerDevice | None, between(1e-9, 1e15), COMPUTING, Derived(even_if_idle=True)
    ] = None
    """C: cycles for one sample in one step. Unset, it follows from the operations of the model, and is
    7,000 for logistic regression on MNIST."""
    kappa: Annotated[PerDevice, between(1e-50, 1e-6), COMPUTING] = 1e-28
    """κ: a cycle costs κ·f² joules."""
    battery_j: Annotated[PerDevice | None, between(1e-15, 1e15), COMPUTING | RADIO, Synonyms("battery")] = (
        None
    )
    """The energy that a device starts with. It stops for good when that is spent. Unset, it never does."""
    table: Annotated[UserPath | None, ALWAYS] = None
    """A table with a row for each device. Its columns are any of the five keys above, which they replace,
    and `x_m` and `y_m`, which park the devices. A column `device` may number the rows."""
    online_s: Annotated[float | None, ALWAYS] = Field(default=None, ge=1e-6, le=1e9)
    """Devices come and go: the mean time that one stays online."""
    offline_s: Annotated[float | None, ALWAYS] = Field(default=None, ge=1e-6, le=1e9)
    """The time that it then stays away."""

    @model_validator(mode="after")
    def _fits_the_count(self) -> Self:
        for name, value in self:
            if isinstance(value, list) and len(value) != self.count:
                raise ValueError(f"{name} lists {len(value)} values, but devices.count is {self.count}")
        if (self.online_s is None) != (self.offline_s is None):
            raise ValueError("online_s and offline_s go together; set both")
        return self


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
