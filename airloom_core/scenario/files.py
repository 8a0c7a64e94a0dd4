"""Scenarios to and from TOML, with errors that name the key and the fix."""

import copy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli
import tomli_w
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from airloom_core.errors import BadInput, suggest
from airloom_core.scenario.schema import Scenario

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


def with_changes(tables: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`tables` with dotted keys set, or removed where the value is None."""
    changed = copy.deepcopy(dict(tables))
    for key, value in changes.items():
        *parents, last = key.split(".")
        table = changed
        for parent in parents:
            table = table.setdefault(parent, {})
            if not isinstance(table, dict):
                raise BadInput(f"{key}: {parent} is a value, not a table")
        if value is None and key in set(_all_keys(Scenario)):
            table.pop(last, None)
        else:
            table[last] = value.tolist() if hasattr(value, "tolist") else value
    return changed


def to_tables(scenario: Scenario) -> dict[str, Any]:
    return scenario.model_dump(mode="json", exclude_none=True)


def to_toml(scenario: Scenario) -> str:
    return tomli_w.dumps(to_tables(scenario))


def result_keys(scenario: Scenario) -> dict[str, Any]:
    """The dotted keys that decide the result, with their values. Paths are left out, as files may move."""
    plain = scenario.model_dump(mode="json")
    keys = {}
    for key in _all_keys(Scenario):
        table, _, name = key.rpartition(".")
        value = getattr(getattr(scenario, table) if table else scenario, name)
        if table != "recovery" and key not in ("description", "code_dir") and not isinstance(value, Path):
            keys[key] = plain[table][name] if table else plain[name]
    return keys


def _all_keys(section: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _all_keys(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


def _explain(error: ErrorDetails) -> str:
    parts = [str(part) for part in error["loc"]]
    key, given = ".".join(parts[:2]), error["input"]
    if error["type"] == "extra_forbidden":
        while isinstance(given, dict) and given:
            key, given = f"{key}.{next(iter(given))}", next(iter(given.values()))
        keys = list(_all_keys(Scenario))
        elsewhere = [known for known in keys if known.rpartition(".")[2] == key.rpartition(".")[2].lower()]
        beside = [known for known in keys if known.startswith(f"{parts[0]}.")]
        return f"{key}: no such key; {suggest(key, elsewhere or beside or keys)}"
    if key == "format_version":
        return f"format_version: {given!r} is not a version that this Airloom reads; upgrade it"
    if error["type"] == "model_type":
        inside = [known for known in _all_keys(Scenario) if known.startswith(f"{key}.")]
        return f"{key}: this is a table, not a value; {suggest(f'{key}.', inside)}"
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    shown = "" if isinstance(given, dict) else f", but is {given!r:.80}"
    return f"{key}: {message}{shown}" if key else message
