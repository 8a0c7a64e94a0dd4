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
    """Setting this makes training asynchronous (FedBuff). The AP updates the global model, which ends a round,
    whenever this many updates have arrived. Unset, rounds are synchronous, except that it is 1 for `fedasync`."""
    staleness_exponent: Annotated[float, _BUFFERED, is_unset("training.staleness")] = Field(
        default=0.5, ge=0, le=100
    )
    """The exponent a in the factor (1 + staleness)^−a by which an update is multiplied."""
    staleness: Annotated[str | None, _BUFFERED] = None
    """`module:name`: your own function from the staleness of an update to the factor that scales it."""
    mixing: Annotated[float, FEDERATED, belongs_to("training.algorithm", "fedasync")] = Field(
        default=0.6, gt=0, le=1
    )
    """The weight α with which `fedasync` mixes a device's model into the global model, at a staleness of 0."""
