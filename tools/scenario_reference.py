"""Prints docs/scenario.md from the scenario's schema."""

import inspect
from collections.abc import Iterator
from typing import Any

import tomli_w
from pydantic import BaseModel

from airloom import Scenario
from airloom_core.scenario.declarations import Implies
from airloom_core.scenario.keys import KEYS

INTRODUCTION = """\
# Scenario reference

<!-- Generated from the schema by `make generate`. -->

A scenario is a TOML file. Every key has a default, and units are in the names. A relative path is relative to the
file. An unknown key is an error. `airloom scenarios NAME` prints a bundled scenario to start from.

`--set KEY=VALUE` changes a key: the value is TOML or bare text, and `KEY=` puts back the default. In Python, pass
`set={"KEY": value}`. A nested table, such as `set={"channel": {"snr_db": 0}}`, changes only the keys that it names.

The column "needs" says when a key has an effect. A key that your own class or function takes as an argument always
has one.

- A key that belongs to one method chooses that method, if the scenario and `--set` choose none. So `data.alpha` alone
  selects the `dirichlet` partition.
- Any other `--set` that has no effect is refused. In a sweep, it must have an effect on at least one run.
- A file may hold keys that have no effect, so that a sweep can vary the method. The run lists them when it starts.

A run folder's `scenario.toml` records the values in effect, those of unset keys included, so running it repeats the
run. Keys stay unset there if their value changes from round to round or is found in a file, as a column's name is.
Each run also prints its assumptions about the band, computing, the downlink and energy, and stores them in
`summary.json` as `assumptions`.
"""
TYPES = {"integer": "integer", "number": "number", "boolean": "`true`, `false`", "object": "table"}
BOUNDS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}


def values(schema: dict[str, Any]) -> str:
    if "oneOf" in schema:
        return "number, list or distribution"
    if "anyOf" in schema:
        return " or ".join(values(option) for option in schema["anyOf"] if option.get("type") != "null")
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{choice}`" for choice in schema.get("enum") or [schema["const"]])
    if schema["type"] == "array":
        return f"list of {len(schema['prefixItems'])}" if "prefixItems" in schema else "list"
    kind = TYPES.get(schema["type"], schema.get("format", "text"))
    bounds = ", ".join(f"{sign} {schema[name]:g}" for name, sign in BOUNDS.items() if name in schema)
    return f"{kind} {bounds}".strip()


def needs(key: str) -> str:
    chosen = "".join(f"; chooses `{implies.value}`" for implies in KEYS[key].declared(Implies))
    return KEYS[key].condition.words + chosen


def table(title: str, section: BaseModel, prefix: str = "") -> Iterator[str]:
    properties = section.model_json_schema()["properties"]
    yield f"\n## {title}\n\n{inspect.getdoc(section)}\n"
    yield "| key | values | default | meaning | needs |\n|---|---|---|---|---|"
    for key, default in section.model_dump(mode="json").items():
        if not isinstance(getattr(section, key), BaseModel):
            written = "" if default in (None, {}) else " ".join(tomli_w.dumps({"": default}).split()[2:])
            written = written.replace("[ ", "[").replace(", ]", "]")
            meaning = " ".join(properties[key].get("description", "").split()).replace("|", r"\|")
            cells = (
                f"`{key}`",
                values(properties[key]),
                written and f"`{written}`",
                meaning,
                needs(prefix + key),
            )
            yield f"| {' | '.join(cells)} |"


def main() -> None:
    scenario = Scenario()
    print(INTRODUCTION, end="")
    print(*table("Top level", scenario), sep="\n")
    for name, section in scenario:
        if isinstance(section, BaseModel):
            print(*table(f"[{name}]", section, f"{name}."), sep="\n")


if __name__ == "__main__":
    main()
