"""The `[twin]` table."""

from pydantic import PositiveFloat

from airloom_core.scenario.section import Pluggable


class Twin(Pluggable):
    """Building a digital twin with the least energy within a deadline."""

    deadline_s: PositiveFloat | None = None
    """The time allowed, τ. Setting it turns the energy controller on."""
    control: str = "adaptive"
    """`static`, `dynamic`, `adaptive` or `module:name`."""
    a: PositiveFloat = 78.97
    """Global rounds are a/(1−η)."""
    v: PositiveFloat = 7.832
    """Local steps are v·log₂(1/η)."""
