"""The runs of a sweep on a Ray cluster: each whole on one machine, in an actor that holds one CPU."""

import threading
from pathlib import Path

from airloom.launcher import MOST_RESTARTS
from airloom.runtimes.ray.cluster import at_most
from airloom.runtimes.ray.runtime import Client, say
from airloom.runtimes.runtime import Event, raise_if_failed
from airloom.sweeps.local_executor import LocalExecutor
from airloom_core.errors import RunFailed
from airloom_core.events import Emit
from airloom_core.formats.scenario import read_tables
from airloom_core.scenario.files import build_scenario, to_toml, with_changes


class RayExecutor(Client):
    def __init__(self) -> None:
        super().__init__("open_sweep")
        self._interrupted = False
        self.slots = max(1, int(sum(machine.get("CPU", 0) for machine in at_most(self.machines))))
        places = ", ".join(f"{machine.address} ({machine.cpus} cores)" for machine in self.machines)
        say(f"embedded Ray on {places}" if self.embedded else f"Ray on {places}; {self.free_cpus:g} are free")

    def execute(self, folder: Path) -> None:
        """A run whose actor or machine is lost starts again."""
        for _ in range(1 + MOST_RESTARTS):
            ending = self.call("run_folder", f"{__name__}:execute_in_actor", folder.resolve())
            if ending["status"] != 0 and self._interrupted:
                raise RunFailed("interrupted")
            if ending["status"] is not None:
                return raise_if_failed(ending)
        raise RunFailed(f"the actor that ran {folder} died {1 + MOST_RESTARTS} times")

    def interrupt(self) -> None:
        self._interrupted = True
        self.call("stop")


def execute_in_actor(argument: tuple[Path, dict[str, str]], emit: Emit, stop: threading.Event) -> Event:
    """With paths the folder is a copy, whose scenario must name this machine's files."""
    folder, paths = argument
    if paths:
        file = folder / "scenario.toml"
        file.write_text(to_toml(build_scenario(with_changes(read_tables(file), paths), folder)), "utf-8")
    executor, over = LocalExecutor(), threading.Event()

    def interrupt_on_stop() -> None:
        while not over.wait(0.1):
            if stop.is_set():
                executor.interrupt()

    threading.Thread(target=interrupt_on_stop, daemon=True).start()
    try:
        executor.execute(folder)
    finally:
        over.set()
    return {"status": 0}
