"""What must not change between a checkpoint and its use."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from xxhash import xxh3_64

from airloom_core.errors import BadInput
from airloom_core.files.hashing import hash_file
from airloom_core.formats.scenario import migrate
from airloom_core.scenario.files import build_scenario, result_keys, with_changes
from airloom_core.scenario.schema import Scenario
from airloom_core.scenario.section import Section


@dataclass(frozen=True)
class Identity:
    """All that decides the result. Files count by their contents, as they may move."""

    scenario: Scenario
    fingerprints: Mapping[str, str]
    """Each name starts with "the", unlike any key's. Without any, only the keys are checked."""

    @classmethod
    def of(cls, scenario: Scenario, data_fingerprint: str) -> Self:
        files = {
            f"the file of {key}": hash_file(path, xxh3_64()).hexdigest()
            for key, path in paths_of(scenario).items()
            if not key.startswith("data.")
        }
        return cls(scenario, {"the data": data_fingerprint} | files)

    def stored(self) -> dict[str, Any]:
        return result_keys(self.scenario) | dict(self.fingerprints)

    def check(self, checkpoint: Path, stored: Mapping[str, Any]) -> None:
        """The stored keys take the same migration as a scenario file, so keys added since have their defaults."""
        keys = {key: value for key, value in stored.items() if not key.startswith("the ")}
        paths = {key: str(path) for key, path in paths_of(self.scenario).items()}
        for key in paths.keys() & keys.keys():  # a path is stored only if it is unset
            raise changed(checkpoint, f"{key} has been set")
        for name in sorted((stored.keys() - keys.keys()) | self.fingerprints.keys()):
            if self.fingerprints and stored.get(name) != self.fingerprints.get(name):
                raise changed(checkpoint, f"{name} has changed")
        given = {key: value for key, value in keys.items() if value is not None}
        tables = migrate(with_changes({}, given | paths), checkpoint.parent)
        then = result_keys(build_scenario(tables, checkpoint.parent))
        for key, value in result_keys(self.scenario).items():
            if then.get(key) != value:
                raise changed(checkpoint, f"{key} has changed from {then.get(key)} to {value}")


def changed(path: Path, what: str) -> BadInput:
    return BadInput(
        f"{what} since the run's checkpoint; put it back, "
        f"or start a new run with `airloom run {path.with_name('scenario.toml')}`"
    )


def paths_of(scenario: Scenario) -> dict[str, Path]:
    """The files that the scenario's tables name, by their dotted keys."""
    tables = {name: table for name, table in scenario if isinstance(table, Section)}
    return {
        f"{name}.{key}": value
        for name, table in tables.items()
        for key, value in table
        if isinstance(value, Path)
    }
