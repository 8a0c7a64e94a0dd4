"""Where a sweep's runs are executed."""

from pathlib import Path
from typing import Protocol

from airloom.runtimes.local import LocalRuntime
from airloom.sweeps.local_executor import LocalExecutor
from airloom.sweeps.ray_executor import RayExecutor


class Executor(Protocol):
    slots: int
    """How many runs it executes at once."""

    def execute(self, folder: Path) -> None:
        """Take the run of a folder to its end, or raise its `AirloomError`. Several threads call this at once."""

    def interrupt(self) -> None:
        """Make every `execute` end soon."""

    def close(self) -> None: ...


def open_executor(runtime: str, at_once: int) -> Executor:
    """An executor for `at_once` runs at a time, at most."""
    if runtime == "ray":
        return RayExecutor()
    return LocalExecutor(hosts=max(1, LocalRuntime().default_hosts() // at_once))
