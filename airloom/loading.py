"""From what a user names or passes to a checked scenario."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from airloom.notebook import importable_name
from airloom_core import own_code
from airloom_core.effect import implied_methods, with_values
from airloom_core.errors import BadInput, suggest
from airloom_core.formats.scenario import migrate, read_tables
from airloom_core.scenario.files import build_scenario, dotted, keys_in, with_changes
from airloom_core.scenario.keys import KEYS
from airloom_core.scenario.schema import Scenario
from airloom_core.world.fleet import HARDWARE, read_devices

BUNDLED = Path(__file__).parent / "scenarios"
_MARKS_OF_A_RUN = {"format_version", "code_sha256"}
"""Keys that a run's own scenario.toml always has, and a file written by hand does not."""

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


@dataclass(frozen=True)
class Loaded:
    """A scenario, and where its keys came from."""

    scenario: Scenario
    changed: list[str]
    """The keys that `--set` gave a value. A run refuses those that have no effect."""
    stated: list[str]
    """The other keys that the user wrote. A run lists those that have no effect."""


def load_scenario(source: ScenarioLike | None = None, changes: Mapping[str, Any] | None = None) -> Scenario:
    """The scenario with `changes` made to its dotted keys. A path in `changes` is relative to the working folder.

    Where a key takes `module:name`, its value may be the class or function itself. No `source` is `demo`, or
    the plain defaults if `changes` name data of your own.
    """
    return load(source, changes).scenario


def load(
    source: ScenarioLike | None, changes: Mapping[str, Any] | None, decided: Collection[str] = ()
) -> Loaded:
    """`load_scenario`, where no key implies a method for the keys in `decided`."""
    changes = dotted(changes or {})
    if source is None:
        source = {} if changes.get("data.path") or changes.get("flower.client") else "demo"
    tables, folder = _read(source)
    if tables.keys() >= _MARKS_OF_A_RUN:
        # It lists every key, so only a value other than the default is a choice.
        tables = _without_derived(tables)
        stated = []
        chosen = [key for key, value in dotted(tables).items() if key in KEYS and value != KEYS[key].default]
    else:
        chosen = keys_in(tables)
        stated = [key for key in chosen if key not in changes]
    tables = with_changes(tables, changes)
    if changes.get("data.path") is not None and "data.name" not in changes:
        tables = with_changes(tables, {"data.name": None})
    if "devices.count" not in dotted(tables) and (count := _implied_count(tables, changes, folder)):
        tables = with_changes(tables, {"devices.count": count})
    scenario = _build(tables, changes, folder)
    changed = keys_in(changes)
    methods = implied_methods(scenario, [*stated, *changed], {*chosen, *changes, *decided})
    return Loaded(with_values(scenario, methods), changed, [key for key in stated if key not in changed])


def _implied_count(tables: Mapping[str, Any], changes: Mapping[str, Any], folder: Path) -> int | None:
    """The length of a list, or of a table, that has an entry for each device."""
    given = dotted(tables)
    if isinstance(path := given.get("devices.table"), str | PathLike):
        path = (Path.cwd() if "devices.table" in changes else folder) / Path(path).expanduser()
        return max(map(len, read_devices(path).values()))
    keys = (*(f"devices.{name}" for name in HARDWARE), "mobility.positions_m")
    return next((len(given[key]) for key in keys if isinstance(given.get(key), list)), None)


def _read(source: ScenarioLike) -> tuple[dict[str, Any], Path]:
    """The tables, and the folder that their paths are relative to."""
    if isinstance(source, Scenario):
        return source.model_dump(mode="json", exclude_unset=True, exclude_none=True), Path.cwd()
    if isinstance(source, Mapping):
        return migrate(with_changes({}, source)), Path.cwd()
    path = find_file(source)
    return read_tables(path), Path.cwd() if path.parent == BUNDLED else path.resolve().parent


def _without_derived(tables: dict[str, Any]) -> dict[str, Any]:
    """A run's tables without the values that it worked out itself, unless they have been edited since."""
    derived = tables.get("derived")
    now = dotted(tables)
    unedited = (
        [key for key, value in derived.items() if now.get(key) == value] if isinstance(derived, dict) else []
    )
    return with_changes(tables, dict.fromkeys([*unedited, "derived"]))


def _build(tables: dict[str, Any], changes: Mapping[str, Any], folder: Path) -> Scenario:
    objects = _objects(tables)
    tables = with_changes(tables, dict.fromkeys(objects, "__main__:"))
    scenario = build_scenario(tables, folder)
    anchored: dict[str, Any] = {
        key: Path(value).expanduser().resolve() for key, value in changes.items() if _is_path(scenario, key)
    }
    if modules := own_code.named_modules(scenario):
        code_dir = anchored.setdefault("code_dir", scenario.code_dir or _code_dir(modules, folder))
        anchored |= {key: _named(key, target, code_dir) for key, target in objects.items()}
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
        if any(map(_is_object, value if isinstance(value, list | tuple) else [value]))
    }


def _is_object(value: Any) -> bool:
    return callable(value) or (isinstance(value, str) and value.startswith("__main__:"))


def _named(key: str, value: Any, code_dir: Path) -> Any:
    if isinstance(value, list | tuple):
        return [_named(key, item, code_dir) for item in value]
    return importable_name(key, value, code_dir) if _is_object(value) else value


def _code_dir(modules: list[str], folder: Path) -> Path:
    """The scenario's folder, unless all of the code is in the working one, or in a notebook."""
    beside, here = (any(own_code.locate(name, [root]) for name in modules) for root in (folder, Path.cwd()))
    return Path.cwd() if not beside and (here or "__main__" in modules) else folder


def _is_path(scenario: Scenario, key: str) -> bool:
    value: Any = scenario
    for name in key.split("."):
        value = getattr(value, name, None)
    return isinstance(value, Path)
