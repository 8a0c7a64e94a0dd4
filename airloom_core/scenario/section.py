"""What every table of a scenario has in common."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return (folder / path.expanduser()).resolve()


UserPath = Annotated[Path, AfterValidator(_beside_the_file)]
"""A path that, if relative, is relative to the scenario's file."""

Decibels = Annotated[float, Field(ge=-200, le=200)]
Probability = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    """A table of settings. The docstring under each key is its entry in the scenario reference."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


class Pluggable(Section):
    """A table that can name a user's class or function as `module:name`."""

    settings: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for your own class or function."""
