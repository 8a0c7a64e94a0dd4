"""The keys of `[training]` for rounds that do not wait."""

from typing import Annotated

from pydantic import Field

from airloom_core.scenario.conditions import FEDERATED
from airloom_core.scenario.declarations import Derived, Synonyms, belongs_to, is_set, is_unset
from airloom_core.scenario.section import MAX_DEVICES, Section

_BUFFERED = FEDERATED & is_set("training.buffer")


class BufferingKeys(Section):
    buffer: Annotated[
        int | None,
        FEDERATED,
        Derived(lambda scenario: 1 if scenario.training.algorithm == "fedasync" else None),
        Synonyms("buffer_size"),
    ] = Field(default=None, ge=1, le=MAX_DEVICES)
    """Set, nobody waits: a round ends, and the AP steps, whenever this many updates have arrived (FedBuff). Unset,
    it is 1 for `fedasync`."""
    staleness_exponent: Annotated[float, _BUFFERED, is_unset("training.staleness")] = Field(
        default=0.5, ge=0, le=100
    )
    """a: an update is scaled by (1 + staleness)^−a."""
    staleness: Annotated[str | None, _BUFFERED] = None
    """`module:name`: your own function from the staleness of an update to the factor that scales it."""
    mixing: Annotated[float, FEDERATED, belongs_to("training.algorithm", "fedasync")] = Field(
        default=0.6, gt=0, le=1
    )
    """`fedasync`: α, how far the global model moves towards a fresh device's model."""
