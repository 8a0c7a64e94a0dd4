"""Noticing that users' code at the AP has changed something that no checkpoint holds.

That is a module's global, a class's attribute, a closure, or an attribute that holds a function or a method.
Such a run is replayed from its start after a fault. Pickle only walks the values, to hash them; nothing is stored.
"""

import inspect
import pickle
import random
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from io import IOBase
from types import BuiltinMethodType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

import numpy as np
from xxhash import xxh3_64

from airloom_core.state import Capture

_DATA = ""


def forget_modules(modules: Collection[str]) -> None:
    """Have users' modules imported afresh, as they would be in a resumed run."""
    for name in modules:
        sys.modules.pop(name, None)


class Footprint:
    def __init__(self, modules: Collection[str], parts: Mapping[str, object]) -> None:
        """`modules` are the users' own, and `parts` are as their constructors made them."""
        self._modules = modules
        self._first = self._take(parts)
        self._changed: list[str] = []

    def changes(self, parts: Mapping[str, object]) -> list[str]:
        """The names of what has changed."""
        if not self._changed:
            first = self._first
            now = self._take(parts)
            places = first.keys() | now.keys()
            self._changed = sorted(place for place in places if first.get(place, _DATA) != now.get(place))
        return self._changed

    def _take(self, parts: Mapping[str, object]) -> dict[str, str]:
        if not self._modules:
            return {}
        capture = Capture({})
        for name, part in parts.items():
            capture.tree(part, name, in_place=True)
        # The global generators are seeded before each call, and the objects are restored in place.
        seeded = [np.random.random.__self__, random.random.__self__]  # type: ignore[attr-defined]
        restored = [*seeded, *capture.objects.values()]
        found = dict.fromkeys(capture.places, _DATA)
        found |= {place: type(value).__qualname__ for place, value in capture.objects.items()}
        for place, value in capture.constants.items():
            found[place] = _Hasher(self._modules, restored).digest(value)
        for module in sys.modules.keys() & self._modules:
            for name, value in _members(sys.modules[module]).items():
                found[f"{module}.{name}"] = _Hasher(self._modules, seeded).digest(value)
        return found


def _members(owner: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(owner).items()
        if not name.startswith("__") or isinstance(value, FunctionType)
    }


class _Hasher(pickle.Pickler):
    def __init__(self, modules: Collection[str], skipped: list[Any]) -> None:
        self._hash = xxh3_64()
        self._modules = modules
        self._skipped = set(map(id, skipped))
        super().__init__(self, protocol=5)

    def write(self, data: Any) -> None:
        self._hash.update(data.raw() if isinstance(data, pickle.PickleBuffer) else data)

    def digest(self, value: Any) -> str:
        try:
            self.dump(value)
        except Exception:  # what cannot be walked is left to the comparison of replayed rounds
            return type(value).__qualname__
        return self._hash.hexdigest()

    def reducer_override(self, value: Any) -> Any:
        # Every other value is reduced to a list of its contents, so `list` itself must be pickled as usual.
        if value is list:
            return NotImplemented
        return list, (), None, iter(self._contents(value))

    def _contents(self, value: Any) -> list[Any]:
        if id(value) in self._skipped or isinstance(value, IOBase):
            return []
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, type):
            return [value.__qualname__, _members(value) if value.__module__ in self._modules else None]
        if isinstance(value, FunctionType):
            name = [value.__qualname__, value.__code__.co_firstlineno]
            if value.__module__ not in self._modules:
                return name
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [*name, cells, value.__defaults__, value.__kwdefaults__, vars(value)]
        if isinstance(value, MethodType | BuiltinMethodType):
            return [getattr(value, "__func__", value.__name__), value.__self__]
        # Python does not show how far a generator has got, so one that has started counts as changed.
        if isinstance(value, GeneratorType):
            return [inspect.getgeneratorstate(value), inspect.getgeneratorlocals(value)]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        with suppress(Exception):
            reduced = value.__reduce_ex__(5)
            if isinstance(reduced, str):
                return [reduced]
            return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]
        return [type(value).__qualname__]
