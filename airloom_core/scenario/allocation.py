"""The `[allocation]` table."""

from typing import Annotated, Any, Literal

from pydantic import Field

from airloom_core.scenario.conditions import (
    CENTRALIZED,
    CHARGES_BROADCASTS,
    CHOOSES_SAMPLES,
    RESOURCE_BLOCKS,
)
from airloom_core.scenario.declarations import (
    ALWAYS,
    Derived,
    Implies,
    Synonyms,
    belongs_to,
    one_of,
    other_than,
)
from airloom_core.scenario.section import (
    MOST,
    Count,
    Decibels,
    Pluggable,
)

_ACTIVE = CENTRALIZED, *belongs_to("allocation.policy", "active")


def _under_gradient(value: float) -> Derived:
    return Derived(lambda scenario: value if scenario.allocation.selection == "gradient" else None)


def _federated_blocks(scenario: Any) -> int:
    return int(scenario.resource_blocks if RESOURCE_BLOCKS.holds(scenario) else scenario.devices.count)


class AllocationSettings(Pluggable):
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
    gradient of its own loss. `gradient` needs frequent broadcasts, so it has other defaults for them."""
    selection_margin: Annotated[
        float, CHOOSES_SAMPLES, one_of("model.kind", "svm"), belongs_to("allocation.selection", "gradient")
    ] = Field(default=1.4, gt=0, le=MOST)
    """`gradient` with the SVM: a sample counts as pulling on the classifiers that score it below this."""
    first_broadcast: Annotated[Count, _ACTIVE, _under_gradient(40)] = 100
    """Centralized `active`: the block of the first model broadcast. Unset, it is 40 under `gradient`."""
    broadcast_growth: Annotated[float, _ACTIVE, _under_gradient(1.02)] = Field(default=2.0, gt=1, le=MOST)
    """Centralized `active`: each broadcast comes this many times later than the last. Unset, it is 1.02 under
    `gradient`."""
    broadcast_gap: Annotated[int, _ACTIVE, _under_gradient(40)] = Field(default=0, ge=0, le=MOST)
    """Centralized `active`: and at least this many blocks later. Unset, it is 40 under `gradient`."""
    charge_broadcasts: Annotated[bool, CHOOSES_SAMPLES, Implies("allocation.policy", "active")] = False
    """Centralized `active`: broadcasts take blocks, out of the same N. So they do under a `digital` downlink."""
    broadcast_coding: Annotated[Literal["changes", "values"], CHARGES_BROADCASTS] = "changes"
    """What a charged broadcast holds: the model's change, in as many bits as `broadcast_blocks` carry; or every
    weight exactly, in as many blocks as their values fill."""
    broadcast_blocks: Annotated[
        int, CHARGES_BROADCASTS, one_of("allocation.broadcast_coding", "changes"), _under_gradient(2)
    ] = Field(default=4, ge=1, le=10_000)
    """The blocks of one broadcast of changes. Unset, it is 2 under `gradient`."""
    receiver_processing: Annotated[bool, CENTRALIZED] = False
    """Centralized: trust noisy samples less, and smooth images."""
