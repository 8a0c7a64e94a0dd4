"""The runs of a sweep as processes of this machine."""

from pathlib import Path

from airloom.checking import uses_pytorch
from airloom.launcher import Launch
from airloom.runtimes.local import LocalRuntime, cores
from airloom.runtimes.processes import warm_up
from airloom.runtimes.runtime import Event, NodeSpec
from airloom.sweeps.opened import record_opened
from airloom_core.formats.folder import RunFolder
from airloom_core.scenario.schema import Scenario


class LocalExecutor:
    """A run on each core. Each has one host, unless there are cores to spare."""

    def __init__(self, hosts: int = 1) -> None:
        self.slots, self._hosts = cores(), hosts
        self._running: set[Launch] = set()
        self._interrupted = False

    def execute(self, folder: Path) -> None:
        scenario, runtime = RunFolder(folder).scenario(), LocalRuntime()
        warm_up(
            numba=_may_compile(scenario),
            accountant=bool(scenario.privacy.clip),
            pytorch=uses_pytorch(scenario),
        )
        hosts = min(self._hosts, scenario.devices.count)
        ap = NodeSpec("ap", "ap", runtime.credentials, folder=str(folder), hosts=hosts)

        def watch(event: Event) -> None:
            if event["kind"] == "opened":
                record_opened(folder, event["path"])

        self._running.add(launch := Launch(runtime, scenario, ap, watch))
        try:
            if self._interrupted:
                launch.stop()
            launch.run()
        finally:
            self._running.remove(launch)

    def interrupt(self) -> None:
        self._interrupted = True
        for launch in self._running.copy():
            launch.stop()

    def close(self) -> None:
        """Each run has ended its own nodes."""


def _may_compile(scenario: Scenario) -> bool:
    """Whether the run's nodes are likely to load numba, which is then better loaded once for all runs."""
    small = scenario.data.name in (None, "digits", "synthetic") and not scenario.data.path
    return scenario.loop == "centralized" or scenario.model.kind == "svm" or not small
