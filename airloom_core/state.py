"""Copying what objects remember into JSON and arrays, and back, without pickle.

An object with `state()` and `restore(state)` methods speaks for itself.

A built-in one keeps the attributes that its class names in `remembers`, or else its dataclass fields, or else all.
The names are part of the stored format: a checkpoint with other names is an error until `migrations` maps them.

Of a user's object, every attribute is kept that holds numbers, text, arrays, random generators, collections of
these, or another such object. What could only be kept in part is refused, as a resumed run would silently differ.

A node of the JSON is `{kind: content, "id": number}`, or `{"same": number}` for a second name of the same thing.
"""

import inspect
import random
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import partial
from io import IOBase
from logging import Logger
from pathlib import PurePath
from types import MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from airloom_core.arrays import Array
from airloom_core.errors import RunFailed
from airloom_core.scenario.section import Section
from airloom_core.user_calls import OUR_PACKAGES

_SEQUENCES: dict[str, Callable[..., Any]] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_STATELESS = (Section, PurePath, ModuleType, type, partial, np.ufunc, np.dtype, Logger, IOBase)
_UNMADE = (
    "the checkpoint holds an object that its owner's constructor does not make; "
    "make it there, or give the owner state() and restore(state) methods"
)


class Unmigrated(RunFailed):
    def __init__(self, where: str, what: str) -> None:
        super().__init__(
            f"the checkpoint's {where} {what}, so this Airloom cannot go on from it; "
            "delete checkpoint.npz to replay the run from its start"
        )


def capture(value: Any, arrays: dict[str, Array], where: str) -> Any:
    """`value` as JSON. Its arrays go into `arrays`."""
    return Capture(arrays).tree(value, where, in_place=True)


def restore(tree: Any, arrays: Mapping[str, Array], current: Any = None, where: str = "") -> Any:
    """The value that `tree` was captured from. An object is restored into `current`, a freshly built one."""
    return _Restore(arrays).value(tree, current, where)


def holds_state(value: Any) -> bool:
    """Whether a freshly built `value` is an object with something to restore."""
    if isinstance(value, _STATELESS) or _is_function(value):
        return False
    return _speaks_for_itself(value) or bool(_attributes(value))


class Capture:
    """Nodes are numbered in the order they are met, so that two names for one thing stay so."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        self._arrays = arrays
        self._seen: dict[int, tuple[int, Any]] = {}
        self._count = 0
        self.objects: dict[str, Any] = {}
        """The objects that only a constructor can make again, by their places in the state."""
        self.constants: dict[str, Any] = {}
        """The functions, classes and the like, which are left as a constructor made them."""
        self.places: set[str] = set()

    def tree(self, value: Any, where: str, *, in_place: bool = False) -> Any:
        """Objects are only restored `in_place`: as attributes, and not inside collections."""
        self.places.add(where)
        if value is None or (
            isinstance(value, bool | int | float | str) and not isinstance(value, np.generic)
        ):
            return value
        if id(value) in self._seen:
            return {"same": self._seen[id(value)][0]}
        if not isinstance(value, (tuple, frozenset, np.generic, *_STATELESS)) and not _is_function(value):
            self._seen[id(value)] = self._count, value  # holding it keeps its id from being used again
        number = self._count
        self._count += 1
        tree = self._data(value, where, in_place) or (in_place and self._object(value, where))
        if not tree:
            raise RunFailed(
                f"{where} holds a {type(value).__name__}, which a checkpoint cannot store; "
                "keep plain data or arrays there, or give its class state() and restore(state) methods"
            )
        return tree | {"id": number}

    def _data(self, value: Any, where: str, in_place: bool) -> dict[str, Any] | None:
        if (type(value) is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
            name = f"array{len(self._arrays)}"
            self._arrays[name] = np.asarray(value)
            return {"array" if isinstance(value, np.ndarray) else "scalar": name}
        if type(value) in _SEQUENCES.values():
            return {type(value).__name__: [self.tree(item, where) for item in value]}
        if type(value) is deque:
            return {"deque": [[self.tree(item, where) for item in value], value.maxlen]}
        if type(value) is range:
            return {"range": [value.start, value.stop, value.step]}
        if type(value) is complex:
            return {"complex": [value.real, value.imag]}
        if type(value) is dict or (
            in_place and type(value).__module__ == "collections" and isinstance(value, dict)
        ):
            return {"dict": [[self.tree(key, where), self.tree(item, where)] for key, item in value.items()]}
        if isinstance(value, np.random.Generator):
            return {"generator": self.tree(value.bit_generator.state, where)}
        if type(value) is np.random.RandomState:
            return {"random_state": self.tree(value.get_state(), where)}
        if type(value) is random.Random:
            return {"random": self.tree(value.getstate(), where)}
        return None

    def _object(self, value: Any, where: str) -> dict[str, Any] | None:
        if isinstance(value, _STATELESS) or _is_function(value):
            self.constants[where] = value
            return {"constant": None}
        self.objects[where] = value
        if _speaks_for_itself(value):
            return {"own": self.tree(value.state(), where)}
        # A class with a __new__ of its own, such as a tensor's, keeps more than its attributes show.
        kind: Any = type(value)
        if kind.__new__ is object.__new__ or kind is SimpleNamespace:
            attributes = _attributes(value).items()
            return {"object": {k: self.tree(item, f"{where}.{k}", in_place=True) for k, item in attributes}}
        return None


def _is_function(value: Any) -> bool:
    return inspect.isroutine(value) or (callable(value) and hasattr(value, "__wrapped__"))


def _speaks_for_itself(value: Any) -> bool:
    return callable(getattr(value, "state", None)) and hasattr(value, "restore")


def _is_built_in(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] in OUR_PACKAGES


def _attributes(value: Any) -> dict[str, Any]:
    if _is_built_in(value):
        if "remembers" in vars(type(value)):  # not inherited, as a subclass may remember more
            return {name: getattr(value, name) for name in value.remembers}
        if is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in fields(value)}
    found = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items():
            if isinstance(slot, MemberDescriptorType) and name != "__dict__":
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return found


class _Restore:
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = arrays
        self._made: dict[int, Any] = {}

    def value(self, tree: Any, current: Any = None, where: str = "") -> Any:
        if not isinstance(tree, dict):
            return tree
        kind, content = next(iter(tree.items()))
        if kind == "same":
            return self._made[content]
        number = tree.get("id", -1)
        self._made[number] = current  # an object's attributes may lead back to it
        self._made[number] = made = self._make(kind, content, current, where)
        return made

    def _make(self, kind: str, content: Any, current: Any, where: str) -> Any:
        match kind:
            case "array":
                return self._arrays[content]
            case "scalar":
                return self._arrays[content][()]
            case "range":
                return range(*content)
            case "complex":
                return complex(*content)
            case "deque":
                return deque(map(self.value, content[0]), content[1])
            case "dict":
                items = [(self.value(key), self.value(item)) for key, item in content]
                current = current.copy() if isinstance(current, dict) else {}  # a Counter stays one
                current.clear()
                for key, item in items:
                    current[key] = item
            case "generator":
                state = self.value(content)
                current = np.random.Generator(getattr(np.random, state["bit_generator"])())
                current.bit_generator.state = state
            case "random_state":
                current = np.random.RandomState()
                current.set_state(self.value(content))
            case "random":
                current = random.Random()
                current.setstate(self.value(content))
            case "fresh":
                pass
            case "own" | "object" | "constant" if current is None:
                raise RunFailed(_UNMADE)
            case "constant":
                if _is_built_in(current) and holds_state(current):
                    raise Unmigrated(where, "has no state")
            case "own":
                current.restore(self.value(content))
            case "object":
                self._fill(current, content, where)
            case _:
                return _SEQUENCES[kind](map(self.value, content))
        return current

    def _fill(self, current: Any, content: dict[str, Any], where: str) -> None:
        fresh = _attributes(current)
        if (_is_built_in(current) or isinstance(current, partial)) and content.keys() != fresh.keys():
            raise Unmigrated(where, f"holds {sorted(content)} in place of {sorted(fresh)}")
        for name, item in content.items():
            object.__setattr__(current, name, self.value(item, fresh.get(name), f"{where}.{name}"))
