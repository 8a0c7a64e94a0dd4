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
    """The number of devices, K. If it is unset and a list or a `table` has an entry for each device, it is the
    number of those entries."""
    external: Annotated[DeviceNumber, ALWAYS] = 0
    """How many of the devices are separate programs that bring their own data. They take the last device numbers."""
    power_w: Annotated[PerDevice, between(1e-15, 1e6), RADIO, Synonyms("tx_power", "transmit_power")] = 0.1
    """The transmit power. With a controller or in a twin, it is the maximum."""
    cpu_hz: Annotated[PerDevice, between(1, 1e18), COMPUTING, Synonyms("cpu_frequency", "cpu_freq")] = 2e9
    """The CPU frequency. With a controller or in a twin, it is the maximum."""
    cycles_per_sample: Annotated[
        PerDevice | None, between(1e-9, 1e15), COMPUTING, Derived(even_if_idle=True)
    ] = None
    """The CPU cycles for one sample in one step. Unset, it follows from the operations of the model, and is 7,000
    for logistic regression on MNIST."""
    kappa: Annotated[PerDevice, between(1e-50, 1e-6), COMPUTING] = 1e-28
    """The effective capacitance κ of the CPU. At the frequency f, a cycle costs κ·f² joules."""
    battery_j: Annotated[PerDevice | None, between(1e-15, 1e15), COMPUTING | RADIO, Synonyms("battery")] = (
        None
    )
    """The energy that a device starts with. When that is spent, the device leaves the run. Unset, the energy is
    unlimited."""
    table: Annotated[UserPath | None, ALWAYS] = None
    """A file with a row for each device. Its columns are any of the five keys above, which they replace, and a fixed
    position in `x_m` and `y_m`. A column `device` may number the rows."""
    online_s: Annotated[float | None, ALWAYS] = Field(default=None, ge=1e-6, le=1e9)
    """The mean time that a device stays online between two offline periods. Unset, devices are always online."""
    offline_s: Annotated[float | None, ALWAYS] = Field(default=None, ge=1e-6, le=1e9)
    """The length of each offline period."""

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
    """The probability that a selected device sends nothing in a round."""
    stragglers: Annotated[Probability, FEDERATED] = 0.0
    """The probability that a device computes slowly in a round. `training.round_limit_s` limits how long the AP
    waits for it."""
    slowdown: Annotated[float, above_zero("faults.stragglers") | TWIN] = Field(default=10.0, ge=1, le=MOST)
    """How many times longer a straggler computes."""
    uav_outage: Annotated[Probability, UAV] = 0.0
    """The probability that a UAV is out of service for a round. Its devices then send to the base station."""
    uav_outage_rounds: Annotated[tuple[RoundNumber, RoundNumber] | None, UAV] = None
    """The first and the last round of a UAV outage that always happens."""
    garbage_devices: Annotated[list[DeviceNumber], ALWAYS] = Field(default_factory=list)
    """The numbers of the devices that send corrupt payloads."""
    garbage: Annotated[Literal["nan", "shape", "noise"], is_set("faults.garbage_devices")] = "nan"
    """What the `garbage_devices` send. The AP rejects NaN and a wrong shape, but it cannot detect large noise."""


class Recovery(Section):
    """Recovery from real faults, such as a crashed process. These keys never change a result."""

    checkpoint_every_s: Annotated[float, ALWAYS] = Field(default=10.0, ge=0, le=MOST)
    """Wall time between checkpoints."""
    wait_s: Annotated[float, ALWAYS] = Field(default=120.0, gt=0, le=1e9)
    """Wall time that the AP waits for a missing node before the run fails."""
