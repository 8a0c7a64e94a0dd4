"""Every key of a scenario by its dotted name, with what it declares."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar, get_origin

from pydantic.fields import FieldInfo

from airloom_core.scenario.declarations import ALWAYS, Condition
from airloom_core.scenario.schema import Scenario
from airloom_core.scenario.section import Section

T = TypeVar("T")


@dataclass(frozen=True)
class Key:
    field: FieldInfo

    def declared(self, kind: type[T]) -> list[T]:
        groups = (item if isinstance(item, tuple) else (item,) for item in self.field.metadata)
        return [item for group in groups for item in group if isinstance(item, kind)]

    @property
    def condition(self) -> Condition:
        return reduce(operator.and_, self.declared(Condition) or [ALWAYS])

    @property
    def default(self) -> Any:
        return self.field.get_default(call_default_factory=True)

    @property
    def is_open_table(self) -> bool:
        """Whether the value is a table with names of the user's choice, as `settings` is."""
        return get_origin(self.field.annotation) is dict


def _keys(section: type[Section], prefix: str = "") -> Iterator[tuple[str, Key]]:
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from _keys(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, Key(field)


KEYS = dict(_keys(Scenario))
TABLES = tuple(dict.fromkeys(key.partition(".")[0] for key in KEYS if "." in key))


def key_of(dotted: str) -> str:
    """The key that a dotted name is, or lies within: `model.settings` for `model.settings.width`."""
    parts = dotted.split(".")
    return ".".join(parts[: 2 if parts[0] in TABLES else 1])
