"""Reading a scenario of any released format."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airloom_core.scenario.files import build_scenario, read_toml
from airloom_core.scenario.schema import Scenario


def read_tables(path: Path) -> dict[str, Any]:
    """The tables of a scenario file, in the present format."""
    return migrate(read_toml(path), path.parent)


def read_scenario(path: Path) -> Scenario:
    return build_scenario(read_tables(path), path.resolve().parent)


def migrate(tables: Mapping[str, Any], folder: Path | None = None) -> dict[str, Any]:
    """Tables that state an earlier `format_version` keep the meaning that they had in it.

    `folder` is where they are stored.
    """
    migrated = copy.deepcopy(dict(tables))
    if migrated.get("format_version") == 1:
        from airloom_core.formats.version_1_scenario import pin_meaning  # it imports the file readers

        pin_meaning(migrated, folder)
        migrated["format_version"] = 2
    return migrated
