"""The `[evaluation]` table."""

from typing import Annotated, Literal

from airloom_core.scenario.declarations import (
    ALWAYS,
)
from airloom_core.scenario.section import Section


class Evaluation(Section):
    """What accuracy and loss are measured on."""

    split: Annotated[Literal["test", "validation"], ALWAYS] = "test"
    """Tune on `validation`; report on `test`."""
