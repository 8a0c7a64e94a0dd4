"""What surrounds every call into users' code: seeded global generators, and a record of the call in progress.

The generators belong to the whole process, so calls from several threads take turns.
"""

import functools
import os
import random
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from hashlib import blake2b
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from airloom_core.events import Emit
from airloom_core.provenance import NODE_PACKAGES

OUR_PACKAGES = frozenset({"airloom", *NODE_PACKAGES})

SLOW_S = 60.0

_NOTHING = nullcontext()


class Call(NamedTuple):
    key: str
    device: int | None
    began: float
    """When the call began, by `time.monotonic`."""


class _Turn:
    """Which thread has the global generators, and what it is doing with them."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.thread: int | None = None
        self.call: Call | None = None
        self.seed = 0

    def is_mine(self) -> bool:
        return self.thread == threading.get_ident()

    def take(self) -> None:
        self.lock.acquire()
        self.thread = threading.get_ident()

    def give_up(self) -> None:
        self.thread = None
        self.lock.release()


_turn = _Turn()
os.register_at_fork(after_in_child=lambda: None if _turn.is_mine() else _turn.reset())


def is_built_in(target: object) -> bool:
    """Whether a function, class, instance or method is Airloom's own. A user's subclass of one is not."""
    return _is_ours(getattr(_owner(target), "__module__", None) or "")


@functools.cache
def _is_ours(module: str) -> bool:
    return module.partition(".")[0] in OUR_PACKAGES


def calling(
    key: str, target: object, seed: int, *, round: int = 0, device: int | None = None, block: int = 0
) -> AbstractContextManager[None]:
    """Put this around a call of `target`, which the scenario's `key` names.

    If `target` is a user's, the global generators are seeded by all the other arguments. `block` tells apart
    the calls of one round. A built-in class that wraps a user's object sets `runs_users_code = True`.
    """
    owner = _owner(target)
    if _is_ours(getattr(owner, "__module__", None) or "") and not hasattr(owner, "runs_users_code"):
        return _NOTHING
    digest = blake2b(f"{seed} {key} {round} {device or 0} {block}".encode(), digest_size=8).digest()
    return calling_with_seed(key, int.from_bytes(digest, "little") >> 1, device)


@contextmanager
def calling_with_seed(key: str, seed: int, device: int | None = None) -> Iterator[None]:
    """Like `calling`, where the generators must start from this very seed."""
    with seeded(seed):
        outer = _turn.call
        _turn.call = Call(key, outer.device if outer and device is None else device, time.monotonic())
        try:
            yield
        finally:
            _turn.call = outer


@contextmanager
def naming_slow_calls(emit: Emit) -> Iterator[None]:
    """Inside, a `slow_call` event is sent for each minute that one call into users' code lasts."""
    over = threading.Event()

    def watch() -> None:
        named = None
        while not over.wait(SLOW_S / 30):
            if (call := _turn.call) and (minutes := (time.monotonic() - call.began) // SLOW_S):
                if named != (call, minutes):
                    emit("slow_call", key=call.key, device=call.device, seconds=minutes * SLOW_S)
                named = call, minutes

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of `random`, numpy and PyTorch, and put them back afterwards."""
    outermost = not _turn.is_mine()
    if outermost:
        _turn.take()
    outer_seed = _turn.seed
    _turn.seed = seed
    try:
        with _generators_kept(), _torch_seeded():
            random.seed(seed)
            np.random.seed(seed % 2**32)  # noqa: NPY002
            yield
    finally:
        _turn.seed = outer_seed
        if outermost:
            _turn.give_up()


@contextmanager
def paused() -> Iterator[None]:
    """Put this around a wait inside a user's call, such as for the next update, so other threads can call."""
    if not _turn.is_mine():
        yield
        return
    call = _turn.call
    seed = _turn.seed
    began = time.monotonic()
    with _generators_kept():
        _turn.call = None
        _turn.give_up()
        try:
            yield
        finally:
            _turn.take()
            _turn.call = call and call._replace(began=call.began + time.monotonic() - began)
            _turn.seed = seed


def _owner(target: object) -> object:
    while isinstance(target, functools.partial):
        target = target.func
    return target.__self__ if isinstance(target, MethodType) else target


def _torch() -> Any:
    """PyTorch, if it has been imported to the end."""
    torch = sys.modules.get("torch")
    return torch if hasattr(torch, "get_rng_state") else None


@contextmanager
def _generators_kept() -> Iterator[None]:
    torch = _torch()
    states = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        if torch:
            torch.set_rng_state(states[2])


@contextmanager
def _torch_seeded() -> Iterator[None]:
    """PyTorch also keeps to one thread: its sums then have one order, and its pool hangs after a fork."""
    if not (torch := _torch()):
        sys.meta_path.insert(0, finder := _TorchFinder())
        try:
            yield
        finally:
            sys.meta_path.remove(finder)
        return
    torch.default_generator.manual_seed(_turn.seed)
    if (threads := torch.get_num_threads()) > 1:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if threads > 1:
            torch.set_num_threads(threads)


class _TorchFinder(MetaPathFinder):
    """Seeds PyTorch if it is first imported in the middle of a call."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "torch" else None
        if spec and spec.origin:
            spec.loader = _TorchLoader(name, spec.origin)
        return spec


class _TorchLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with _generators_kept():
            super().exec_module(module)
        if _turn.is_mine():
            module.default_generator.manual_seed(_turn.seed)
