"""The whole scenario."""

from typing import Annotated, Any, Literal

from pydantic import Field

from airloom_core.scenario.allocation import AllocationSettings
from airloom_core.scenario.control import Control
from airloom_core.scenario.data import Data
from airloom_core.scenario.declarations import (
    ALWAYS,
    Synonyms,
)
from airloom_core.scenario.evaluation import Evaluation
from airloom_core.scenario.fleet import Devices, Faults, Recovery
from airloom_core.scenario.flower import Flower
from airloom_core.scenario.learning import (
    Aggregation,
    Compression,
    ModelSettings,
    Scheduling,
    Training,
)
from airloom_core.scenario.privacy import Privacy
from airloom_core.scenario.radio import Channel
from airloom_core.scenario.relay import Relay
from airloom_core.scenario.section import Section, UserPath
from airloom_core.scenario.twin import Twin
from airloom_core.scenario.world import Geometry, Mobility


class Scenario(Section):
    """Everything that decides a run's result. Every key has a default."""

    format_version: Annotated[Literal[2], ALWAYS] = 2
    """The version of this format. A file that states 1 keeps the defaults of that version."""
    description: Annotated[str, ALWAYS] = ""
    """A line of text about the scenario, which is shown in lists and reports."""
    seed: Annotated[int, ALWAYS, Synonyms("random_seed", "random_state")] = Field(default=0, ge=0, lt=2**63)
    """The seed of every random draw in the run."""
    loop: Annotated[Literal["federated", "centralized"], ALWAYS] = "federated"
    """In `federated` learning, devices upload model updates. In `centralized` learning, they upload samples and the
    AP trains."""
    code_dir: Annotated[UserPath | None, ALWAYS] = None
    """The folder in which a `module:name` is looked for first. Unset, it is the scenario's folder."""
    code_sha256: Annotated[dict[str, str], ALWAYS] = Field(default_factory=dict)
    """Airloom fills this in with the SHA-256 of each module of your own. The run folder's `code/` has the files."""
    derived: Annotated[dict[str, Any], ALWAYS] = Field(default_factory=dict)
    """Airloom fills this in with the keys that were unset, and the values that they took in the run. A new run from
    the same file works them out again, unless you have edited them."""

    data: Data = Field(default_factory=Data)
    devices: Devices = Field(default_factory=Devices)
    model: ModelSettings = Field(default_factory=ModelSettings)
    training: Training = Field(default_factory=Training)
    evaluation: Evaluation = Field(default_factory=Evaluation)
    flower: Flower = Field(default_factory=Flower)
    channel: Channel = Field(default_factory=Channel)
    relay: Relay = Field(default_factory=Relay)
    control: Control = Field(default_factory=Control)
    allocation: AllocationSettings = Field(default_factory=AllocationSettings)
    scheduling: Scheduling = Field(default_factory=Scheduling)
    aggregation: Aggregation = Field(default_factory=Aggregation)
    compression: Compression = Field(default_factory=Compression)
    privacy: Privacy = Field(default_factory=Privacy)
    twin: Twin = Field(default_factory=Twin)
    mobility: Mobility = Field(default_factory=Mobility)
    geometry: Geometry = Field(default_factory=Geometry)
    faults: Faults = Field(default_factory=Faults)
    recovery: Recovery = Field(default_factory=Recovery)

    @property
    def is_twin(self) -> bool:
        return self.twin.deadline_s is not None

    @property
    def relayed_devices(self) -> list[int]:
        """The devices that the scenario itself sends through the UAV."""
        count = self.devices.count
        return self.relay.devices or list(range(count - round(self.relay.share * count), count))

    @property
    def uav_count(self) -> int:
        if self.relay.count is not None:
            return self.relay.count
        if isinstance(self.geometry.uav_m, list):
            return len(self.geometry.uav_m)
        if self.is_twin:
            return int(self.twin.method != "bs_only" and self.twin.max_relayed != 0)
        return int(bool(self.relayed_devices))

    @property
    def resource_blocks(self) -> int:
        """Unless `allocation.blocks` says, one for each listed level of interference, or else for each device."""
        levels = self.channel.interference_w
        return (
            self.allocation.blocks or (len(levels) if isinstance(levels, list) else 0) or self.devices.count
        )

    @property
    def buffer(self) -> int | None:
        """The updates that end a round in which nobody waits; None if rounds wait for everyone."""
        return self.training.buffer or (1 if self.training.algorithm == "fedasync" else None)

    @property
    def uses_relay(self) -> bool:
        return self.uav_count > 0

    @property
    def relays_aggregate(self) -> bool:
        return self.relay.mode == "aggregate" and self.uses_relay

    @property
    def edge_rounds(self) -> int:
        """`relay.edge_rounds` where it applies, and otherwise 1."""
        return self.relay.edge_rounds if self.relays_aggregate else 1
