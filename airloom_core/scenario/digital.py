"""The keys of `[channel]` for modulation and for resource blocks."""

from typing import Annotated

from pydantic import Field

from airloom_core.scenario.conditions import DIGITAL, FEDERATED, RESOURCE_BLOCKS
from airloom_core.scenario.declarations import Implies, Synonyms
from airloom_core.scenario.per_device import PerDevice, between
from airloom_core.scenario.section import Decibels, Section

_ON_BLOCKS = RESOURCE_BLOCKS, Implies("channel.access", "blocks")


class DigitalKeys(Section):
    snr_gap_db: Annotated[float, FEDERATED, DIGITAL] = Field(default=0.0, ge=0, le=100)
    """The SNR gap Γ of real modulation and coding. The spectral efficiency of a digital upload is log₂(1 +
    SNR/Γ)."""
    max_bits_per_s_per_hz: Annotated[
        float | None, FEDERATED, DIGITAL, Synonyms("max_spectral_efficiency")
    ] = Field(default=None, ge=0.02, le=100)
    """The highest spectral efficiency of a digital upload, such as 6 for 64-QAM. Unset, there is no cap."""
    interference_w: Annotated[PerDevice, between(0, 1e6), *_ON_BLOCKS] = 0.0
    """The interference power from other cells on a resource block. It is a number, a list with a value for each
    block, or a distribution from which each block draws once."""
    min_sinr_db: Annotated[Decibels, *_ON_BLOCKS, Synonyms("waterfall_threshold")] = 0.334237554869497
    """An upload on a resource block is lost if its SINR is below this. The default is a ratio of 1.08."""
    max_resends: Annotated[int, *_ON_BLOCKS] = Field(default=0, ge=0, le=1000)
    """How often an upload that was lost on a resource block may be retransmitted."""
