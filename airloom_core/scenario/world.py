"""The tables that place things: `[mobility]` and `[geometry]`."""

from airloom_core.scenario.section import Pluggable, Section, UserPath


class Mobility(Section):
    """How devices move."""

    trace: UserPath | None = None
    """SUMO floating-car data to replay."""


class Geometry(Pluggable):
    """Where the base station and the UAV are, and the path loss to each."""
