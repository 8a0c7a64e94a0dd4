"""The driver's hold on one actor: starting it, and moving files and events."""

import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ray

from airloom.runtimes.ray import bundles
from airloom.runtimes.ray.actor import Actor, build
from airloom.runtimes.ray.cluster import Machine
from airloom.runtimes.runtime import Event
from airloom_core.errors import BadInput
from airloom_core.formats.folder import RunFolder

OnEvent = Callable[[Event], None]

_RemoteActor: Any = ray.remote(Actor)
_OPTIONS = {"num_cpus": 0, "max_concurrency": 2, "enable_task_events": False}
_shipping: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def live_machines() -> list[Machine]:
    """The launcher's is the first."""
    home = ray.get_runtime_context().get_node_id()
    fields = "NodeID", "NodeManagerAddress", "NodeManagerPort", "Resources"
    alive = [Machine(*(node[field] for field in fields)) for node in ray.nodes() if node["Alive"]]
    return sorted(alive, key=lambda machine: (machine.id != home, machine.address))


class Handle:
    """Asks Ray for an actor. `ready` gives its machine, once it has a place and has loaded `function`."""

    def __init__(self, function: str, launcher: dict[str, Any], **options: Any) -> None:
        self.actor = _RemoteActor.options(**_OPTIONS | options).remote()
        self._launcher = launcher
        self.at_home = self.stopped = False
        self.ready = ThreadPoolExecutor(1).submit(self._load, function)

    def _load(self, function: str) -> Machine:
        try:
            where, theirs = ray.get(self.actor.describe.remote())
        except ray.exceptions.RayActorError as error:
            if not error.actor_init_failed:
                raise
            raise BadInput(
                f"a machine cannot load Airloom; install it in Ray's Python there\n{error}"
            ) from None
        machines = {machine.id: machine for machine in live_machines()}
        for name, ours in build().items():
            if theirs.get(name) != ours:
                found = f"{machines[where].address} has {name} {theirs.get(name)}"
                raise BadInput(f"{found}, but this machine has {ours}; install the same on both")
        self.at_home = where == next(iter(machines))
        ray.get(self.actor.load.remote(function, self._launcher if self.at_home else None))
        return machines[where]

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return ray.get(self.actor.apply.remote(function, *arguments))

    def ship(self, folder: Path) -> tuple[dict[str, str], dict[str, str]]:
        """Copy what the scenario of a run folder reads. Gives the keys and the variables that lead to the copies."""
        paths = {}
        named_data = self._launcher["named_data"]
        with _shipping[self.ready.result().id]:
            for bundle in () if self.at_home else bundles.bundles(RunFolder(folder), named_data):
                if not (copy := self.apply(bundles.find_copy, digest := bundle.digest())):
                    copy = self.apply(bundles.make_copy, bundles.pack(bundle.base, bundle.files), digest)
                paths[bundle.key] = str(copy / bundle.target)
        return paths, {name: paths.pop(name) for name in paths.keys() & {bundles.NAMED_DATA}}

    def run(self, argument: Any, environ: dict[str, str], on_event: OnEvent) -> Event:
        """Pass the function's events on, and give its `exit`."""
        for batch in self.actor.run.remote(argument, environ):
            for event in ray.get(batch):
                if event["kind"] != "exit":
                    on_event(event)
        return dict(event)

    def stop(self) -> None:
        """Ask the function to end. An actor that still waits for its place is killed."""
        self.stopped = True
        self.actor.stop.remote() if self.ready.done() else ray.kill(self.actor)
