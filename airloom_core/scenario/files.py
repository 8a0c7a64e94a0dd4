"""Scenarios to and from TOML, with errors that name the key and the fix."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli
import tomli_w
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from airloom_core.errors import BadInput
from airloom_core.scenario.keys import KEYS, TABLES, key_of
from airloom_core.scenario.schema import Scenario
from airloom_core.scenario.suggestions import suggest_key

MAX_FILE_BYTES = 16 << 20


def parse_value(text: str) -> Any:
    """A TOML value, or else the text itself. No text at all gives None, which puts a key back to its default."""
    try:
        return tomli.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text.strip() or None


def parse_assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise BadInput(f"{text!r} sets nothing; write KEY=VALUE, such as channel.snr_db=10")
    return key.strip(), parse_value(value)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise BadInput(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB for a TOML file")
        return copy.deepcopy(tomli.loads(data.decode("utf-8-sig")))  # refuses nesting too deep to copy
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid TOML: {error}") from None


def build_scenario(tables: Mapping[str, Any], folder: Path) -> Scenario:
    """Validate `tables`, whose paths are relative to `folder`."""
    try:
        return Scenario.model_validate(dict(tables), context={"folder": folder})
    except ValidationError as error:
        raise BadInput("\n".join(map(_explain, error.errors()[:10]))) from None


def dotted(changes: Mapping[str, Any]) -> dict[str, Any]:
    """`changes` with each nested table, `settings` included, spelled out as dotted keys.

    A table that is the value of any other key, such as a distribution, stays one value.
    """
    flat: dict[str, Any] = {}
    for key, value in changes.items():
        if not isinstance(key, str):
            raise BadInput(f"{key!r}: a key should be text, such as channel.snr_db")
        if isinstance(value, Mapping) and _merges(key) and all(map(_is_plain_name, value)) and value:
            flat |= dotted({f"{key}.{name}": inner for name, inner in value.items()})
        else:
            flat[key] = value
    return flat


def _is_plain_name(name: object) -> bool:
    return isinstance(name, str) and "." not in name


def _merges(key: str) -> bool:
    """Whether a table given for `key` changes only the names that it has."""
    return key in TABLES or (key_of(key) in KEYS and KEYS[key_of(key)].is_open_table)


def with_changes(tables: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`tables` with dotted keys set, or removed where the value is None. Nested tables are merged."""
    changed = copy.deepcopy(dict(tables))
    for key, value in dotted(changes).items():
        _change(changed, key.split("."), value)
    return changed


def _change(tables: dict[str, Any], path: list[str], value: Any) -> None:
    key = ".".join(path)
    table = tables
    for parent in path[:-1]:
        if not isinstance(table.get(parent), dict):
            if parent in table and (path[0] not in TABLES or table is tables):
                raise BadInput(f"{key}: {parent} is a value, not a table")
            table[parent] = {}
        table = table[parent]
    if isinstance(value, Mapping) and _merges(key):
        if not isinstance(table.get(path[-1]), dict):
            table[path[-1]] = {}
        for name, inner in value.items():
            _change(tables, [*path, *(str(name).split(".") if key in TABLES else [str(name)])], inner)
    elif value is None and (key in KEYS or _merges(key)):
        table.pop(path[-1], None)
    else:
        table[path[-1]] = value.tolist() if hasattr(value, "tolist") else value


def keys_in(tables: Mapping[str, Any]) -> list[str]:
    """The keys that have a value in `tables`."""
    flat = dotted(with_changes({}, tables))
    named = (key_of(key) for key, value in flat.items() if value != {})
    return [key for key in dict.fromkeys(named) if key in KEYS]


def to_tables(scenario: Scenario) -> dict[str, Any]:
    return scenario.model_dump(mode="json", exclude_none=True)


def to_toml(scenario: Scenario) -> str:
    return tomli_w.dumps(to_tables(scenario))


def result_keys(scenario: Scenario) -> dict[str, Any]:
    """The dotted keys that decide the result, with their values. Paths are left out, as files may move."""
    plain = scenario.model_dump(mode="json")
    keys = {}
    for key in KEYS:
        table, _, name = key.rpartition(".")
        value = getattr(getattr(scenario, table) if table else scenario, name)
        if (
            table != "recovery"
            and key not in ("description", "code_dir", "derived")
            and not isinstance(value, Path)
        ):
            keys[key] = plain[table][name] if table else plain[name]
    return keys


def broken_rule(error: ErrorDetails) -> str:
    """What pydantic found wrong with a value, worded to follow the name of its key."""
    return error["msg"].removeprefix("Value error, ").replace("Input should", "it should")


def _explain(error: ErrorDetails) -> str:
    parts = [str(part) for part in error["loc"]]
    key = ".".join(parts[:2])
    given = error["input"]
    if error["type"] == "extra_forbidden":
        while isinstance(given, dict) and given:
            key = f"{key}.{next(iter(given))}"
            given = next(iter(given.values()))
        return f"{key}: no such key; {suggest_key(key)}"
    if key == "format_version":
        return f"format_version: {given!r} is not a version that this Airloom reads; upgrade it"
    if error["type"] == "model_type":
        return f"{key}: this is a table, not a value; {suggest_key(f'{key}.')}"
    message = broken_rule(error)
    shown = "" if isinstance(given, dict) else f", but is {given!r:.80}"
    return f"{key}: {message}{shown}" if key else message
