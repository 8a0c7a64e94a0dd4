"""From what a user names or passes to a checked scenario."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from airloom_core.errors import BadInput, suggest
from airloom_core.scenario.files import build_scenario, read_toml, to_tables, with_changes
from airloom_core.scenario.schema import Scenario
from airloom_core.scenario.section import Pluggable

BUNDLED = Path(__file__).parent / "scenarios"

ScenarioLike = str | PathLike[str] | Mapping[str, Any] | Scenario
"""A bundled name, a TOML file, a dict of the same tables, or a `Scenario`."""


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED.glob("*.toml"))}


def find_file(name: str | PathLike[str]) -> Path:
    if isinstance(name, str) and name in bundled():
        return bundled()[name]
    path = Path(name)
    if path.is_dir():
        path /= "scenario.toml"
    if not path.exists():
        raise BadInput(f"{name} is neither a file nor a bundled scenario; {suggest(str(name), bundled())}")
    return path


def load_scenario(source: ScenarioLike = "demo", changes: Mapping[str, Any] | None = None) -> Scenario:
    """The scenario with `changes` made to its dotted keys. A path in `changes` is relative to the working folder."""
    folder = Path.cwd()
    if isinstance(source, Scenario):
        tables = to_tables(source)
    elif isinstance(source, Mapping):
        tables = with_changes({}, source)
    else:
        path = find_file(source)
        tables = read_toml(path)
        if path.parent != BUNDLED:
            folder = path.resolve().parent
    changes = changes or {}
    tables = with_changes(tables, changes)
    if changes.get("data.path") is not None and "data.name" not in changes:
        tables = with_changes(tables, {"data.name": None})
    scenario = build_scenario(tables, folder)
    anchored = {
        key: Path(value).expanduser().resolve() for key, value in changes.items() if _is_path(scenario, key)
    }
    if scenario.code_dir is None and _names_code(scenario):
        anchored["code_dir"] = folder
    return build_scenario(with_changes(tables, anchored), folder) if anchored else scenario


def _is_path(scenario: Scenario, key: str) -> bool:
    value: Any = scenario
    for name in key.split("."):
        value = getattr(value, name, None)
    return isinstance(value, Path)


def _names_code(scenario: Scenario) -> bool:
    sections = (dict(section) for _, section in scenario if isinstance(section, Pluggable))
    return any(isinstance(value, str) and ":" in value for section in sections for value in section.values())
