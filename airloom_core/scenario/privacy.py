"""The `[privacy]` table."""

from typing import Annotated

from pydantic import Field

from airloom_core.scenario.conditions import FEDERATED
from airloom_core.scenario.declarations import Synonyms, is_set
from airloom_core.scenario.section import Section

_CLIPPED = FEDERATED & is_set("privacy.clip")


class Privacy(Section):
    """Differential privacy for each device's whole data set. `clip` turns it on."""

    clip: Annotated[float | None, FEDERATED, Synonyms("clipping_norm", "l2_norm_clip", "clip_norm")] = Field(
        default=None, ge=1e-9, le=1e9
    )
    """The largest L2 norm of an update. A device scales a larger update down to this norm."""
    noise_multiplier: Annotated[float, _CLIPPED] = Field(default=0.0, ge=0, le=1e6)
    """The standard deviation of the Gaussian noise that a device adds to each value, divided by `clip`."""
    delta: Annotated[float, _CLIPPED, Synonyms("target_delta")] = Field(default=1e-5, ge=1e-30, lt=1)
    """The δ at which `epsilon` is reported."""
