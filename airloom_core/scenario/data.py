"""The `[data]` table."""

from typing import Literal

from pydantic import PositiveFloat

from airloom_core.scenario.section import Section, UserPath


class Data(Section):
    """What is learned from, and how it is dealt out to devices."""

    name: Literal["digits", "synthetic", "mnist", "fashion-mnist", "femnist"] | None = None
    """A named data set; `digits` when there is no `path` either."""
    path: UserPath | None = None
    """Your own file or folder."""
    label: str | None = None
    """The label column of `path`."""
    partition: Literal["iid", "shards", "dirichlet", "natural"] = "iid"
    """How training samples are dealt out."""
    alpha: PositiveFloat = 0.5
    """Concentration of the `dirichlet` partition; smaller is less alike."""
