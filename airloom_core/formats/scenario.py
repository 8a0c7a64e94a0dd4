"""Reading a scenario of any released format."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airloom_core.scenario.files import build_scenario, read_toml
from airloom_core.scenario.schema import Scenario


def read_tables(path: Path) -> dict[str, Any]:
    """The tables of a scenario file, in the present format."""
    return migrate(read_toml(path))


def read_scenario(path: Path) -> Scenario:
    return build_scenario(read_tables(path), path.resolve().parent)


def migrate(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Tables that state an earlier `format_version` keep the meaning that they had in it."""
    migrated = copy.deepcopy(dict(tables))
    if migrated.get("format_version") == 1:
        _pin_defaults_of_1(_Keys(migrated))
        migrated["format_version"] = 2
    return migrated


class _Keys:
    """Dotted keys of tables that are not yet validated."""

    def __init__(self, tables: dict[str, Any]) -> None:
        self._tables = tables

    def __getitem__(self, key: str) -> Any:
        return self._table(key).get(key.partition(".")[2])

    def pin(self, key: str, value: Any) -> None:
        self._table(key).setdefault(key.partition(".")[2], value)

    def drop(self, key: str) -> None:
        self._table(key).pop(key.partition(".")[2], None)

    def _table(self, key: str) -> dict[str, Any]:
        table = self._tables.setdefault(key.partition(".")[0], {})
        return table if isinstance(table, dict) else {}


def _pin_defaults_of_1(keys: _Keys) -> None:
    keys.pin("devices.cycles_per_sample", 7000.0)
    keys.pin("channel.fading", "rayleigh")
    compressed = keys["compression.method"] not in (None, "none")
    if keys["training.algorithm"] == "scaffold" and (
        compressed or keys["channel.uplink"] in ("analog", "aircomp")
    ):
        keys.pin("training.forgetting", 0.1)
