"""The `[control]` table."""

from typing import Annotated

from airloom_core.scenario.conditions import FEDERATED
from airloom_core.scenario.declarations import Synonyms
from airloom_core.scenario.section import Pluggable

EPISODE = "episode"
"""The policy of a run whose orders come from an `airloom.Episode`."""


class Control(Pluggable):
    """A controller that decides each federated round."""

    policy: Annotated[str | None, FEDERATED, Synonyms("controller")] = None
    """`module:name`: a function from an `Observation` to `Orders`. What its orders leave out is decided by
    `[scheduling]`, `[allocation]` and the other keys, as it is without one."""
