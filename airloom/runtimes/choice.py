"""The runtimes by name. Each is imported only when it is asked for."""

from collections.abc import Callable
from importlib import import_module

from airloom.runtimes.runtime import Runtime


def _lazy(module: str, name: str) -> Callable[[], Runtime]:
    return lambda: getattr(import_module(f"airloom.runtimes.{module}"), name)()


RUNTIMES = {"local": _lazy("local", "LocalRuntime"), "ray": _lazy("ray.runtime", "RayRuntime")}
_STARTERS = {"local": "processes", "ray": "ray.connection"}


def warm_up(runtime: str) -> None:
    """Begin the slow part of a runtime's start, in the background. An unknown name is refused later."""
    if runtime in _STARTERS:
        import_module(f"airloom.runtimes.{_STARTERS[runtime]}").warm_up()
