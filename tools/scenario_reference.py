"""Prints docs/scenario.md from the scenario's schema."""

import inspect
from collections.abc import Iterator
from typing import Any

import tomli_w
from pydantic import BaseModel

from airloom import Scenario

INTRODUCTION = """\
# Scenario reference

<!-- Generated from the schema by `make generate`. -->

A scenario is a TOML file. Every key has a default, and units are in the names. A relative path is relative to the
file. An unknown key is an error that suggests the nearest. Keys of a policy that is not in use are accepted, so that a
sweep can vary the policy. `airloom scenarios NAME` prints a bundled scenario to start from.

`--set KEY=VALUE` changes a key: the value is TOML or bare text, and `KEY=` puts back the default. In Python, pass
`set={"KEY": value}`. A run folder's `scenario.toml` has every key resolved, so running it repeats the run.
"""
TYPES = {"integer": "integer", "number": "number", "boolean": "`true`, `false`", "object": "table"}
BOUNDS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}


def values(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(values(option) for option in schema["anyOf"] if option.get("type") != "null")
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{choice}`" for choice in schema.get("enum") or [schema["const"]])
    if schema["type"] == "array":
        return f"list of {len(schema['prefixItems'])}" if "prefixItems" in schema else "list"
    kind = TYPES.get(schema["type"], schema.get("format", "text"))
    bounds = ", ".join(f"{sign} {schema[name]:g}" for name, sign in BOUNDS.items() if name in schema)
    return f"{kind} {bounds}".strip()


def table(title: str, section: BaseModel) -> Iterator[str]:
    properties = section.model_json_schema()["properties"]
    yield f"\n## {title}\n\n{inspect.getdoc(section)}\n\n| key | values | default | meaning |\n|---|---|---|---|"
    for key, default in section.model_dump(mode="json").items():
        if not isinstance(getattr(section, key), BaseModel):
            written = "" if default in (None, {}) else " ".join(tomli_w.dumps({"": default}).split()[2:])
            written = written.replace("[ ", "[").replace(", ]", "]")
            meaning = " ".join(properties[key].get("description", "").split()).replace("|", r"\|")
            yield f"| `{key}` | {values(properties[key])} | {written and f'`{written}`'} | {meaning} |"


def main() -> None:
    scenario = Scenario()
    print(INTRODUCTION, end="")
    print(*table("Top level", scenario), sep="\n")
    for name, section in scenario:
        if isinstance(section, BaseModel):
            print(*table(f"[{name}]", section), sep="\n")


if __name__ == "__main__":
    main()
