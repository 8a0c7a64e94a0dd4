"""The runtimes by name."""

from collections.abc import Callable

from airloom.runtimes.local import LocalRuntime
from airloom.runtimes.runtime import Runtime

RUNTIMES: dict[str, Callable[[], Runtime]] = {"local": LocalRuntime}
