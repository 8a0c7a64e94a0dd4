"""Reading a scenario file of any released format."""

from pathlib import Path
from typing import Any

from airloom_core.scenario.files import build_scenario, read_toml
from airloom_core.scenario.schema import Scenario


def read_tables(path: Path) -> dict[str, Any]:
    """The tables of a scenario file, in the present format."""
    return read_toml(path)


def read_scenario(path: Path) -> Scenario:
    return build_scenario(read_tables(path), path.resolve().parent)
