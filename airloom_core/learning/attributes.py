"""Carrying the attributes of a user's algorithm from the AP, where `step` sets them, to `train` on the hosts.

Only those travel that `train` can read and that differ from what the constructor made. So the AP's own memory,
such as a momentum, costs no downlink.
"""

import inspect
import io
import json
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from airloom_core.arrays import Array
from airloom_core.errors import RunFailed
from airloom_core.learning.algorithms.fedavg import FedAvg
from airloom_core.state import capture, restore
from airloom_core.user_calls import is_built_in

PREFIX = "attribute:"
"""Starts the name of each extra that holds an attribute. Its bytes must arrive exactly."""
_WHOLE = ""
"""Stands for all of an algorithm that has `state` and `restore` methods, where single attributes are not data."""


@dataclass
class _Record:
    read_by_train: set[str]
    as_built: dict[str, bytes] = field(default_factory=dict)
    received: set[str] = field(default_factory=set)


_records: dict[int, _Record] = {}
"""Records are kept here by the algorithm's id. As attributes of the algorithm, they would go into checkpoints."""


def note_as_built(algorithm: FedAvg) -> None:
    if is_built_in(algorithm):
        return
    _records[id(algorithm)] = record = _Record(_names_used_by_train(type(algorithm)))
    weakref.finalize(algorithm, _records.pop, id(algorithm))
    with suppress(RunFailed):  # `for_devices` will refuse it
        record.as_built = _packed_attributes(algorithm, record.read_by_train)


def for_devices(algorithm: FedAvg) -> dict[str, Array]:
    """At the AP: what goes out with the model. That is `broadcast()`, and the attributes that `train` needs."""
    extras = dict(algorithm.broadcast())
    if record := _records.get(id(algorithm)):
        for name, packed in _packed_attributes(algorithm, record.read_by_train).items():
            if packed != record.as_built.get(name):
                extras[PREFIX + name] = np.frombuffer(packed, np.uint8)
    return extras


def receive(algorithm: FedAvg, extras: dict[str, Array]) -> dict[str, Array]:
    """On a host: set the attributes that came with the model, and give the other extras."""
    sent = {name.removeprefix(PREFIX): extras[name].tobytes() for name in extras if name.startswith(PREFIX)}
    if record := _records.get(id(algorithm)):
        for name in sorted(record.received | sent.keys()):
            if packed := sent.get(name) or record.as_built.get(name):
                _unpack_into(algorithm, name, packed)
            elif name != _WHOLE:
                delattr(algorithm, name)
        record.received = set(sent)
    return {name: array for name, array in extras.items() if not name.startswith(PREFIX)}


def _packed_attributes(algorithm: FedAvg, used: set[str]) -> dict[str, bytes]:
    slots = [name for name, _ in inspect.getmembers(type(algorithm), inspect.ismemberdescriptor)]
    names = {*vars(algorithm), *(name for name in slots if hasattr(algorithm, name))}
    if not used & {"vars", "__dict__"}:
        names &= used
    try:
        return {name: _pack(getattr(algorithm, name), f"training.algorithm.{name}") for name in sorted(names)}
    except RunFailed:
        return {_WHOLE: _pack(algorithm, "training.algorithm")}


def _pack(value: Any, where: str) -> bytes:
    arrays: dict[str, Array] = {}
    tree = capture(value, arrays, where)
    file = io.BytesIO()
    file.write(json.dumps([list(arrays), tree]).encode() + b"\n")
    for array in arrays.values():
        np.save(file, array, allow_pickle=False)
    return file.getvalue()


def _unpack_into(algorithm: FedAvg, name: str, packed: bytes) -> None:
    file = io.BytesIO(packed)
    names, tree = json.loads(file.readline())
    arrays = {each: np.load(file) for each in names}
    if name == _WHOLE:
        restore(tree, arrays, algorithm)
    else:
        object.__setattr__(algorithm, name, restore(tree, arrays, getattr(algorithm, name, None)))


def _names_used_by_train(kind: type) -> set[str]:
    """Every name in the code of `train`, and of the methods, properties and functions that it may call."""
    names = {"train"}
    seen: set[FunctionType] = set()
    modules = {base.__module__ for base in kind.__mro__}
    namespaces: list[Any] = [vars(base) for base in kind.__mro__]
    while found := {f for space in namespaces for name in names for f in _functions(space.get(name))} - seen:
        seen |= found
        for function in found:
            names.update(_names_in(function.__code__))
            if function.__module__ in modules:
                namespaces.append(function.__globals__)
    return names


def _functions(member: object) -> Iterator[FunctionType]:
    """The function behind a method or property, and those that its decorators hold."""
    waiting = [member]
    seen = set()
    while waiting:
        item = waiting.pop()
        for holder in ("fget", "func", "__func__", "__wrapped__"):
            if not isinstance(item, FunctionType | ModuleType):
                item = getattr(item, holder, item)
        if isinstance(item, FunctionType) and item not in seen:
            seen.add(item)
            yield item
            with suppress(ValueError):  # a variable of the closure has no value yet
                waiting += [cell.cell_contents for cell in item.__closure__ or ()]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
        elif isinstance(constant, str) and {"getattr", "hasattr"} & set(code.co_names):
            yield constant
