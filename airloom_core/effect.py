"""Which keys have an effect on a run, and the values that unset keys take."""

import inspect
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from airloom_core import own_code, plugins
from airloom_core.errors import BadInput
from airloom_core.scenario.declarations import Derived, Implies, value_of
from airloom_core.scenario.keys import KEYS
from airloom_core.scenario.schema import Scenario
from airloom_core.scenario.section import Pluggable


def with_values(scenario: Scenario, values: Mapping[str, Any]) -> Scenario:
    """A copy with these dotted keys set. The values are not validated."""
    for key, value in values.items():
        table, _, name = key.rpartition(".")
        change = (
            {table: getattr(scenario, table).model_copy(update={name: value})} if table else {name: value}
        )
        scenario = scenario.model_copy(update=change)
    return scenario


def _derive(scenario: Scenario, found: Mapping[str, Any], skipped: Collection[str] = ()) -> dict[str, Any]:
    """The values of the unset keys that have one. Each rule sees the values of the keys above it."""
    values = {}
    for key, about in KEYS.items():
        for derived in about.declared(Derived):
            table, _, name = key.rpartition(".")
            section = getattr(scenario, table) if table else scenario
            if key in skipped or (name in section.model_fields_set and getattr(section, name) is not None):
                continue
            if (value := found[key] if key in found else derived.rule(scenario)) is not None:
                values[key] = value
                scenario = with_values(scenario, {key: value})
    return values


def _filled(scenario: Scenario) -> Scenario:
    return with_values(scenario, _derive(scenario, {}))


def resolve(scenario: Scenario, found: Mapping[str, Any]) -> Scenario:
    """The scenario as a run records it, with every value that is in effect. `derived` lists those filled in.

    `found` has the values that needed the data or the model. A key that the user's code takes as an argument
    stays unset, as that code decides what unset means.
    """
    values = _derive(scenario, found, _own_arguments(scenario))
    filled = with_values(scenario, values)
    values = {key: value for key, value in values.items() if _is_recorded(filled, key)}
    plain = {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}
    return with_values(scenario, values | {"derived": scenario.derived | plain})


def _is_recorded(scenario: Scenario, key: str) -> bool:
    return KEYS[key].declared(Derived)[0].even_if_idle or bool(KEYS[key].condition.holds(scenario))


def _own_arguments(scenario: Scenario) -> set[str]:
    """The keys that the user's classes and functions receive; see `plugins.bind`."""
    received: set[str] = set()
    filled = _filled(scenario)
    with own_code.importing(scenario):
        for key, about in KEYS.items():
            table = key.partition(".")[0]
            value = value_of(scenario, key)
            section = getattr(scenario, table)
            is_own = isinstance(section, Pluggable) and key.partition(".")[2] in section.own_names()
            if is_own and about.condition.holds(filled):
                target = plugins.find(key, value, {})
                names = list(inspect.signature(target).parameters)
                if not inspect.isclass(target) and key not in ("model.kind", "data.source"):
                    # A function's first parameter takes what Airloom calls it with, and is not a setting.
                    names = names[1:]
                received |= {f"{table}.{name}" for name in (*names, "settings")}
    return received


def idle_keys(scenario: Scenario, keys: Iterable[str]) -> dict[str, str]:
    """The `keys` that have no effect, each with what it needs to have one."""
    unmet = _unmet(scenario, keys)
    received = _own_arguments(scenario) if unmet else set()
    return {key: needs for key, needs in unmet.items() if key not in received}


def idle_in_all(scenarios: Sequence[Scenario], keys: Iterable[str]) -> dict[str, str]:
    """The keys that have no effect on any of the scenarios, with what each needs in the first."""
    idle = idle_keys(scenarios[0], keys)
    for scenario in scenarios[1:]:
        if idle:
            idle = {key: idle[key] for key in idle_keys(scenario, idle)}
    return idle


def refuse_idle(idle: Mapping[str, str], where: str = "this run") -> None:
    if idle:
        raise BadInput(
            "\n".join(f"{key}: it has no effect on {where}; it needs {needs}" for key, needs in idle.items())
        )


def describe_idle(idle: Mapping[str, str]) -> list[str]:
    """A line for each group of keys that need the same thing."""
    groups: dict[str, list[str]] = {}
    for key, needs in idle.items():
        groups.setdefault(needs, []).append(key)
    return [f"No effect: {', '.join(keys)} (it would need {needs})." for needs, keys in groups.items()]


def implied_methods(scenario: Scenario, keys: Collection[str], chosen: Collection[str]) -> dict[str, str]:
    """The methods that `keys` imply, for the method keys that are not among `chosen`.

    Where keys point to different methods, one is taken only if all of these keys have an effect under it.
    """
    wishes: dict[str, dict[str, str]] = {}
    for key in keys:
        for implies in KEYS[key].declared(Implies):
            if implies.key not in chosen:
                wishes.setdefault(implies.key, {})[key] = implies.value
    methods: dict[str, str] = {}
    for method_key, wishing in wishes.items():
        if not _unmet(with_values(scenario, methods), wishing):
            continue
        for method in wishing.values():
            if not _unmet(with_values(scenario, methods | {method_key: method}), wishing):
                methods[method_key] = method
                break
    return methods


def _unmet(scenario: Scenario, keys: Iterable[str]) -> dict[str, str]:
    filled = _filled(scenario)
    conditions = {key: KEYS[key].condition for key in keys}
    return {key: one.missing(filled) for key, one in conditions.items() if not one.holds(filled)}
