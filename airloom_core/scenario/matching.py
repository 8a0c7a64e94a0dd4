"""The keys of `[control]` for the matching of devices to resource blocks."""

from typing import Annotated

from pydantic import Field

from airloom_core.scenario.declarations import Implies, one_of
from airloom_core.scenario.section import MOST, Section

MATCHINGS = ("matching", "random_blocks", "random_pairs", "least_loss")
_MATCHES = one_of("control.policy", *MATCHINGS), Implies("control.policy", "matching")


class MatchingKeys(Section):
    max_delay_s: Annotated[float | None, *_MATCHES] = Field(default=None, gt=0, le=MOST)
    """Under `matching` and its baselines, a device gets a block only if it can compute and transmit once within this
    time."""
    max_energy_j: Annotated[float | None, *_MATCHES] = Field(default=None, gt=0, le=MOST)
    """Under `matching` and its baselines, the most energy that a device may spend on computing and on one
    transmission."""
