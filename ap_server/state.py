"""Copying what objects remember into JSON and arrays, and back, without pickle.

An object with `state()` and `restore(state)` methods speaks for itself. Of any other, every attribute is kept
that holds numbers, text, arrays, numpy generators, collections of these, or another such object.
"""

from collections import deque
from collections.abc import Callable, Mapping
from pathlib import PurePath
from types import ModuleType
from typing import Any

import numpy as np

from airloom_core.arrays import Array
from airloom_core.errors import RunFailed
from airloom_core.scenario.section import Section

_SEQUENCES: dict[str, Callable[..., Any]] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


def capture(value: Any, arrays: dict[str, Array], where: str, *, in_place: bool = True) -> Any:
    """`value` as JSON. Its arrays go into `arrays`. Objects are only restored `in_place`, as attributes."""

    def inner(item: Any) -> Any:
        return capture(item, arrays, where, in_place=False)

    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        name = f"array{len(arrays)}"
        arrays[name] = np.asarray(value)
        return {"array" if isinstance(value, np.ndarray) else "scalar": name}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if type(value) in _SEQUENCES.values():
        return {type(value).__name__: [inner(item) for item in value]}
    if isinstance(value, deque):
        return {"deque": [[inner(item) for item in value], value.maxlen]}
    if type(value) is dict or (in_place and isinstance(value, dict)):
        return {"dict": [[inner(key), inner(item)] for key, item in value.items()]}
    if in_place:
        if isinstance(value, np.random.Generator):
            return {"generator": inner(value.bit_generator.state)}
        if callable(getattr(value, "state", None)) and hasattr(value, "restore"):
            return {"own": inner(value.state())}
        if isinstance(value, Section | PurePath | ModuleType | type | range) or _is_function(value):
            return {"object": {}}
        if hasattr(value, "__dict__"):
            return {
                "object": {
                    name: capture(item, arrays, f"{where}.{name}") for name, item in vars(value).items()
                }
            }
    raise RunFailed(
        f"{where} holds a {type(value).__name__}, which a checkpoint cannot store; "
        "keep plain data or arrays there, or give its class state() and restore(state) methods"
    )


def _is_function(value: Any) -> bool:
    return callable(value) and (hasattr(value, "__name__") or hasattr(value, "func"))


def restore(tree: Any, arrays: Mapping[str, Array], current: Any = None) -> Any:
    """The value that `tree` was captured from. An object is restored into `current`, a freshly built one."""
    if not isinstance(tree, dict):
        return tree
    ((kind, content),) = tree.items()
    match kind:
        case "array":
            return arrays[content]
        case "scalar":
            return arrays[content][()]
        case "deque":
            return deque((restore(item, arrays) for item in content[0]), content[1])
        case "dict":
            items = {restore(key, arrays): restore(item, arrays) for key, item in content}
            if not isinstance(current, dict) or type(current) is dict:
                return items
            current.clear()  # a Counter or defaultdict stays one
            dict.update(current, items)
        case "generator":
            state = restore(content, arrays)
            current = np.random.Generator(getattr(np.random, state["bit_generator"])())
            current.bit_generator.state = state
        case "own" | "object" if current is None:
            raise RunFailed(
                "the checkpoint holds an object that its owner's constructor does not make; "
                "make it there, or give the owner state() and restore(state) methods"
            )
        case "own":
            current.restore(restore(content, arrays))
        case "object":
            for name, item in content.items():
                vars(current)[name] = restore(item, arrays, vars(current).get(name))
        case _:
            return _SEQUENCES[kind](restore(item, arrays) for item in content)
    return current
