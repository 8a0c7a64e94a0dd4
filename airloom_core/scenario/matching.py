"""The keys of `[control]` for the matching of devices to resource blocks."""

from typing import Annotated

from pydantic import Field

from airloom_core.scenario.declarations import Implies, one_of
from airloom_core.scenario.section import MOST, Section

MATCHINGS = ("matching", "random_blocks", "random_pairs", "least_loss")
_MATCHES = one_of("control.policy", *MATCHINGS), Implies("control.policy", "matching")


class MatchingKeys(Section):
    max_delay_s: Annotated[float | None, *_MATCHES] = Field(default=None, gt=0, le=MOST)
    """`matching` and its baselines: a device gets a block only if it can compute and send once in this time."""
    max_energy_j: Annotated[float | None, *_MATCHES] = Field(default=None, gt=0, le=MOST)
    """`matching` and its baselines: the most that a device may spend on computing and on sending once."""
