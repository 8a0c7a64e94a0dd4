"""From what a user names or passes to a checked scenario."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from airloom.notebook import importable_name
from airloom_core import own_code
from airloom_core.errors import BadInput, suggest
from airloom_core.formats.scenario import migrate, read_tables
from airloom_core.scenario.files import build_scenario, to_tables, with_changes
from airloom_core.scenario.schema import Scenario

BUNDLED = Path(__file__).parent / "scenarios"

ScenarioLike = str | PathLike[str] | Mapping[str, Any] | Scenario
"""A bundled name, a TOML file, a dict of the same tables, or a `Scenario`."""


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED.glob("*.toml"))}


def name_of(source: ScenarioLike | None, scenario: Scenario) -> str:
    """What a run of it is called."""
    if source is None:
        return scenario.data.path.stem if scenario.data.path else "demo"
    return Path(source).stem if isinstance(source, str | PathLike) else "run"


def find_file(name: str | PathLike[str]) -> Path:
    if isinstance(name, str) and name in bundled():
        return bundled()[name]
    path = Path(name)
    if path.is_dir():
        path /= "scenario.toml"
    if not path.exists():
        raise BadInput(f"{name} is neither a file nor a bundled scenario; {suggest(str(name), bundled())}")
    return path


def load_scenario(source: ScenarioLike | None = None, changes: Mapping[str, Any] | None = None) -> Scenario:
    """The scenario with `changes` made to its dotted keys. A path in `changes` is relative to the working folder.

    Where a key takes `module:name`, its value may be the class or function itself. No `source` is `demo`, or
    the plain defaults if `changes` name data of your own.
    """
    folder, changes = Path.cwd(), changes or {}
    if source is None:
        source = {} if changes.get("data.path") else "demo"
    if isinstance(source, Scenario):
        tables = to_tables(source)
    elif isinstance(source, Mapping):
        tables = migrate(with_changes({}, source))
    else:
        path = find_file(source)
        tables = read_tables(path)
        if path.parent != BUNDLED:
            folder = path.resolve().parent
    tables = with_changes(tables, changes)
    if changes.get("data.path") is not None and "data.name" not in changes:
        tables = with_changes(tables, {"data.name": None})
    objects = _objects(tables)
    tables = with_changes(tables, dict.fromkeys(objects, "__main__:"))
    scenario = build_scenario(tables, folder)
    anchored: dict[str, Any] = {
        key: Path(value).expanduser().resolve() for key, value in changes.items() if _is_path(scenario, key)
    }
    if modules := own_code.named_modules(scenario):
        code_dir = anchored.setdefault("code_dir", scenario.code_dir or _code_dir(modules, folder))
        anchored |= {key: importable_name(key, target, code_dir) for key, target in objects.items()}
    if anchored:
        scenario = build_scenario(with_changes(tables, anchored), folder)
    return scenario.model_copy(update={"code_sha256": own_code.fingerprints(scenario)})


def _objects(tables: Mapping[str, Any]) -> dict[str, Any]:
    """The values that are classes or functions, or name one of the running notebook or script."""
    return {
        f"{name}.{key}": value
        for name, table in tables.items()
        if isinstance(table, Mapping)
        for key, value in table.items()
        if callable(value) or (isinstance(value, str) and value.startswith("__main__:"))
    }


def _code_dir(modules: list[str], folder: Path) -> Path:
    """The scenario's folder, unless all of the code is in the working one, or in a notebook."""
    beside, here = (any(own_code.locate(name, [root]) for name in modules) for root in (folder, Path.cwd()))
    return Path.cwd() if not beside and (here or "__main__" in modules) else folder


def _is_path(scenario: Scenario, key: str) -> bool:
    value: Any = scenario
    for name in key.split("."):
        value = getattr(value, name, None)
    return isinstance(value, Path)
