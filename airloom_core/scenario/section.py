"""What every table of a scenario has in common."""

from pathlib import Path
from typing import Annotated, Any

import tomli_w
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo
from pydantic_core import to_jsonable_python

from airloom_core.scenario.declarations import Condition

MAX_DEVICES = 100_000
MOST = 10**12
"""The bound of a number that has no natural one. Sums and products of such numbers stay within range."""


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return (folder / path.expanduser()).resolve()


UserPath = Annotated[Path, AfterValidator(_beside_the_file)]
"""A path that, if relative, is relative to the scenario's file."""

Decibels = Annotated[float, Field(ge=-200, le=200)]
Probability = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(ge=0, le=1e9)]
Count = Annotated[int, Field(ge=1, le=MOST)]
DeviceNumber = Annotated[int, Field(ge=0, le=MAX_DEVICES)]


def _storable(settings: dict[str, Any]) -> dict[str, Any]:
    for name, value in settings.items():
        try:
            tomli_w.dumps({name: to_jsonable_python(value)})
        except (TypeError, ValueError):
            raise ValueError(
                f"scenario.toml cannot hold {name} = {value!r:.80}; "
                "use numbers, text, true, false, and lists or tables of those"
            ) from None
    return settings


Settings = Annotated[dict[str, Any], AfterValidator(_storable)]

_OWN_CODE = Condition(lambda scenario: False, "a module:name of your own in the same table")
"""Like every key that the user's code receives, `settings` then has an effect whatever its condition says."""


class Section(BaseModel):
    """A table of settings. The docstring under each key is its entry in the scenario reference."""

    model_config = ConfigDict(
        ser_json_inf_nan="constants",
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class Pluggable(Section):
    """A table that can name a user's class or function as `module:name`."""

    settings: Annotated[Settings, _OWN_CODE] = Field(default_factory=dict)
    """Keyword arguments for your own class or function. To remove one, set it to an empty value, or to None in
    Python."""

    def own_names(self) -> dict[str, str]:
        """The keys whose value is a `module:name`."""
        return {name: value for name, value in self if isinstance(value, str) and ":" in value}
