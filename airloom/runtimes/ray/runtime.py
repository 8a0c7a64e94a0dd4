"""Nodes as Ray actors: the AP on this machine, beside its run folder, and the rest wherever there is room."""

import math
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from airloom.places import is_in_ray_job
from airloom.runtimes.ray.cluster import machine_types
from airloom.runtimes.ray.connection import warm_up
from airloom.runtimes.runtime import MOST_DEFAULT_HOSTS, STOP_GRACE_S, Event, NodeSpec, raise_if_failed
from airloom_core.datasets.download import folder_of
from airloom_core.errors import AirloomError, BadInput, RunFailed
from airloom_core.wire.credentials import Credentials
from airloom_core.wire.transport import MAX_HOSTS

_waited_for: set[str] = set()
"""The clusters that this process has waited for, by the identity of its own machine in each."""


def say(text: str, end: str = "\n") -> None:
    with suppress(OSError, ValueError):
        print(text, end=end, file=sys.stderr, flush=True)


def _setting(name: str, default: float) -> float:
    with suppress(ValueError):
        if 0 <= (value := float(os.environ.get(name) or default)) < math.inf:
            return value
    raise BadInput(f"{name}: it should be a number, 0 or more, but is {os.environ[name]!r}")


class Client:
    """The launcher's side of a session on Ray, which is started or joined if need be."""

    def __init__(self, opening: str) -> None:
        self._key = uuid.uuid4().hex
        self.embedded = False
        if driver := warm_up():
            raise_if_failed({"status": 0} | (ready := driver.wait_until_ready()))
            self.embedded = ready.get("embedded", False)
        self._call = driver.call if driver else import_module("airloom.runtimes.ray.session").call
        here = {"cwd": Path.cwd(), "environ": dict(os.environ), "path": sys.path}
        self.call(opening, here | {"named_data": folder_of("").resolve()}, self.embedded)
        self.machines, self.free_cpus = self.call("survey")
        try:
            if not self.embedded:
                self._await_machines()
        except BaseException:
            self.close()
            raise

    def call(self, method: str, *arguments: Any, on_event: Callable[[Event], None] = lambda _: None) -> Any:
        def pass_on(event: Event) -> None:  # what users' code prints is log, not result
            say(event["text"], end="") if event["kind"] == "output" else on_event(event)

        return self._call(self._key, method, *arguments, on_event=pass_on)

    def _await_machines(self) -> None:
        expected = _setting(
            "AIRLOOM_RAY_MACHINES", 1 + sum(it.get("min_workers", 0) for it in machine_types())
        )
        wait_s = 0 if self.machines[0].id in _waited_for else _setting("AIRLOOM_RAY_WAIT_S", 120)
        give_up = time.monotonic() + wait_s
        if len(self.machines) < expected and wait_s:
            say(
                f"Ray has {len(self.machines)} of {expected:g} machines; waiting up to {wait_s:g} s for the rest"
            )
        while len(self.machines) < expected and time.monotonic() < give_up:
            time.sleep(0.25)
            self.machines, self.free_cpus = self.call("survey")
        if len(self.machines) == 1 < expected:
            raise RunFailed(
                f"no worker has joined Ray, which should have {expected:g} machines; `ray monitor` with the cluster "
                "file shows why. To run on this machine alone, set AIRLOOM_RAY_MACHINES=1"
            )
        if len(self.machines) < expected:
            say(f"Ray has only {len(self.machines)} of {expected:g} machines; going on without the rest")
        _waited_for.add(self.machines[0].id)

    def close(self) -> None:
        """End the session's actors. Ray stays for the next run."""
        with suppress(RunFailed):
            self.call("close")


class RayNode:
    def __init__(self, client: Client, spec: NodeSpec, events: SimpleQueue[Event]) -> None:
        self._client = client
        self._name = spec.name

        def follow() -> None:
            try:
                ending = client.call(
                    "run_node", spec, on_event=lambda it: events.put(it | {"node": spec.name})
                )
            except AirloomError as error:
                ending = {"status": error.exit_status, "message": str(error)}
            events.put(ending | {"kind": "exit", "node": spec.name})

        client.call("start_actor", spec)
        self._thread = threading.Thread(target=follow, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        with suppress(RunFailed):
            self._client.call("stop", self._name)

    def kill(self) -> None:
        with suppress(RunFailed):
            self._client.call("kill", self._name)
        self._thread.join(STOP_GRACE_S)


class RayRuntime(Client):
    def __init__(self) -> None:
        super().__init__("open_run")
        self.credentials = Credentials() if self.embedded else Credentials.with_tls()

    def default_hosts(self) -> int:
        most = sum(min(machine.cpus, MOST_DEFAULT_HOSTS) for machine in self.machines)
        return max(1, min(most, int(self.free_cpus), MAX_HOSTS))

    def reserve(self, specs: Sequence[NodeSpec]) -> None:
        if is_in_ray_job(Path(specs[0].folder)):
            say(
                "the run folder is in this job's working folder, which Ray may delete; give --out a full path"
            )
        self.call("reserve", list(specs), bool(_setting("AIRLOOM_RAY_GROWS", 0)))

    def start(self, spec: NodeSpec, events: SimpleQueue[Event]) -> RayNode:
        return RayNode(self, spec, events)
