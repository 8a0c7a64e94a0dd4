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
    """How resource blocks are allocated to devices and samples."""

    policy: Annotated[
        str | None,
        ALWAYS,
        Derived(lambda scenario: "importance" if CENTRALIZED.holds(scenario) else "weighted"),
    ] = None
    """In federated learning: `weighted` (the default, which is plain FedAvg), `equal`, `largest`, `importance` or
    `greedy`. In centralized learning: `importance` (the default), `equal`, `uncertainty` or `active`. In both,
    `module:name` names your own policy."""
    blocks: Annotated[
        int | None,
        other_than("channel.uplink", "aircomp"),
        other_than("channel.access", "tdma"),
        Derived(lambda scenario: 4000 if CENTRALIZED.holds(scenario) else _federated_blocks(scenario)),
        Synonyms("resource_blocks"),
    ] = Field(default=None, ge=1, le=1_000_000)
    """The number N of blocks in a federated round, or in a whole centralized run. Unset, it is one for each device,
    or 4,000 in a centralized run."""
    also_at: Annotated[list[Count], CENTRALIZED] = Field(default_factory=list)
    """Smaller numbers of blocks. When a centralized run passes one of them, it writes its results so far to
    `budgets.csv`."""
    combining: Annotated[
        Literal["mrc", "zf"],
        other_than("channel.uplink", "digital", "aircomp", "ideal").worded('channel.uplink = "analog"'),
    ] = "mrc"
    """How the AP combines the copies of a payload. `mrc` weights each by its SNR, and `zf` takes their plain
    mean."""
    threshold_db: Annotated[Decibels, CENTRALIZED, belongs_to("allocation.policy", "equal")] = 0.0
    """Under `equal`, the SNR that every sample must reach."""
    high_db: Annotated[Decibels, CENTRALIZED, belongs_to("allocation.policy", "importance")] = 6.0
    """Under `importance`, the SNR that a misclassified sample must reach."""
    low_db: Annotated[Decibels, CENTRALIZED, belongs_to("allocation.policy", "importance")] = 3.0
    """Under `importance`, the SNR that a correctly classified sample must reach. With -200, such a sample is never
    retransmitted."""
    judge_again: Annotated[bool, CENTRALIZED, belongs_to("allocation.policy", "importance")] = False
    """Under `importance`, whether the AP classifies a sample again after each copy, and not only after the first."""
    alignment: Annotated[float, CENTRALIZED, belongs_to("allocation.policy", "uncertainty")] = Field(
        default=0.7, gt=0.5, lt=1
    )
    """Under `uncertainty`, the required probability that noise leaves a sample on its side of the decision
    boundary."""
    cap_db: Annotated[Decibels, CENTRALIZED, belongs_to("allocation.policy", "uncertainty")] = 6.0
    """Under `uncertainty`, the highest SNR that a sample must reach."""
    selection: Annotated[
        Literal["boundary", "gradient"], CHOOSES_SAMPLES, Implies("allocation.policy", "active")
    ] = "boundary"
    """Under `active`, which sample a device sends. `boundary` is the one nearest to the decision boundary, and
    `gradient` is the one best aligned with the gradient of the device's loss. `gradient` needs frequent broadcasts,
    so it changes their defaults."""
    selection_margin: Annotated[
        float, CHOOSES_SAMPLES, one_of("model.kind", "svm"), belongs_to("allocation.selection", "gradient")
    ] = Field(default=1.4, gt=0, le=MOST)
    """Under `gradient` selection with the SVM, a sample is assumed to affect each pairwise classifier in which its
    signed score is below this margin."""
    first_broadcast: Annotated[Count, _ACTIVE, _under_gradient(40)] = 100
    """Under `active`, the number of blocks before the AP first broadcasts its model. Unset, it is 40 under
    `gradient` selection."""
    broadcast_growth: Annotated[float, _ACTIVE, _under_gradient(1.02)] = Field(default=2.0, gt=1, le=MOST)
    """Under `active`, the factor by which the block number grows from one broadcast to the next. Unset, it is 1.02
    under `gradient` selection."""
    broadcast_gap: Annotated[int, _ACTIVE, _under_gradient(40)] = Field(default=0, ge=0, le=MOST)
    """Under `active`, the least number of blocks between two broadcasts. Unset, it is 40 under `gradient`
    selection."""
    charge_broadcasts: Annotated[bool, CHOOSES_SAMPLES, Implies("allocation.policy", "active")] = False
    """Under `active`, whether broadcasts use blocks from the budget N. With a `digital` downlink, they always do."""
    broadcast_coding: Annotated[Literal["changes", "values"], CHARGES_BROADCASTS] = "changes"
    """What a charged broadcast holds. `changes` is the change of the model, quantised to fit in `broadcast_blocks`.
    `values` is every weight exactly, in as many blocks as that needs."""
    broadcast_blocks: Annotated[
        int, CHARGES_BROADCASTS, one_of("allocation.broadcast_coding", "changes"), _under_gradient(2)
    ] = Field(default=4, ge=1, le=10_000)
    """The number of blocks in one broadcast of `changes`. Unset, it is 2 under `gradient` selection."""
    receiver_processing: Annotated[bool, CENTRALIZED] = False
    """Whether the AP gives noisy samples less weight in the SVM, and blurs images."""
