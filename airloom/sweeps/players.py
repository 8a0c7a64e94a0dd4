"""Where a sweep's runs are played."""

import threading
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Protocol

from airloom.launcher import Launch
from airloom.runtimes import processes
from airloom.runtimes.local import LocalRuntime, cores
from airloom.runtimes.runtime import Event, Node, NodeSpec
from airloom.sweeps.opened import record_opened
from airloom_core.formats.folder import RunFolder
from airloom_core.scenario.schema import Scenario


class Player(Protocol):
    slots: int
    """How many runs it plays at once."""

    def play(self, folder: Path) -> None:
        """Play the run of a folder, or raise its `AirloomError`. Several threads call this at once."""

    def interrupt(self) -> None:
        """Make every `play` end soon."""

    def close(self) -> None: ...


class _Interruptible(LocalRuntime):
    """Only the main thread gets Ctrl-C, so it reaches a run's launcher as an event."""

    events: SimpleQueue[Event] | None = None

    def start(self, spec: NodeSpec, events: SimpleQueue[Event]) -> Node:
        self.events = events
        return super().start(spec, events)


class LocalPlayer:
    """A run on each core. Each has one host, unless there are cores to spare."""

    def __init__(self, hosts: int = 1) -> None:
        self.slots, self._hosts = cores(), hosts
        self._playing: set[_Interruptible] = set()
        self._interrupted = threading.Event()

    def play(self, folder: Path) -> None:
        scenario, runtime = RunFolder(folder).scenario(), _Interruptible()
        if _may_compile(scenario):
            processes.warm_up(numba=True)
        hosts = min(self._hosts, scenario.devices.count)
        ap = NodeSpec("ap", "ap", runtime.credentials, folder=str(folder), hosts=hosts)
        self._playing.add(runtime)
        try:
            Launch(runtime, scenario, ap, partial(self._watch, folder)).run()
        finally:
            self._playing.remove(runtime)
            runtime.close()

    def _watch(self, folder: Path, event: Event) -> None:
        if event["kind"] == "opened":
            record_opened(folder, event["path"])
        if self._interrupted.is_set() and event["kind"] != "exit":
            raise KeyboardInterrupt

    def interrupt(self) -> None:
        self._interrupted.set()
        for runtime in self._playing.copy():
            if runtime.events:
                runtime.events.put({"kind": "interrupt", "node": ""})

    def close(self) -> None:
        """Each run has ended its own nodes."""


def _may_compile(scenario: Scenario) -> bool:
    """Whether the run's nodes are likely to load numba, which is then better loaded once for all runs."""
    small = scenario.data.name in (None, "digits", "synthetic") and not scenario.data.path
    return scenario.loop == "centralized" or scenario.model.kind == "svm" or not small


def open_player(runtime: str, at_once: int) -> Player:
    """A player for `at_once` runs at a time, at most."""
    if runtime == "ray":
        from airloom.runtimes.ray.cells import RayPlayer

        return RayPlayer()
    return LocalPlayer(hosts=max(1, LocalRuntime().default_hosts() // at_once))
