"""The `[allocation]` table."""

from typing import Annotated, Any, Literal

from pydantic import Field

from airloom_core.scenario.conditions import (
    CENTRALIZED,
    CHOOSES_SAMPLES,
    RESOURCE_BLOCKS,
)
from airloom_core.scenario.declarations import (
    ALWAYS,
    Derived,
    Implies,
    Synonyms,
    belongs_to,
    other_than,
)
from airloom_core.scenario.section import (
    MOST,
    Count,
    Decibels,
    Pluggable,
)


def _federated_blocks(scenario: Any) -> int:
    return int(scenario.resource_blocks if RESOURCE_BLOCKS.holds(scenario) else scenario.devices.count)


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
        other_than("channel.access", "tdma"),
        Derived(lambda scenario: 4000 if CENTRALIZED.holds(scenario) else _federated_blocks(scenario)),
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
