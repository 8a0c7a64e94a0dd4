"""The driver's side of a line: the actors of one run or one sweep."""

import threading
import time
import traceback
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from ray.exceptions import ActorUnschedulableError, RayActorError, RayTaskError

from airloom.runtimes.ray.cluster import Cluster, Machine
from airloom.runtimes.ray.handle import Handle
from airloom.runtimes.ray.line import Line
from airloom.runtimes.runtime import STOP_GRACE_S, Event
from airloom_core.errors import AirloomError
from airloom_core.wire.credentials import split_address


def serve(line: Line, find_cluster: Callable[[], Cluster]) -> None:
    """Do as the launcher says until it hangs up or dies, and leave no actor."""
    with closing(line):
        try:
            cluster = find_cluster()
            machines = cluster.gather(lambda text: line.send(kind="note", text=text))
        except Exception as error:
            line.send(kind="exit", **_failure(error, "Ray failed"))
            return
        cores = [(machine.address, machine.cores) for machine in machines]
        line.send(kind="ready", embedded=cluster.embedded, machines=cores)
        with closing(_Session(line, cluster, spread=len(machines) > 1)) as session:
            for request in line:
                try:
                    getattr(session, request.pop("do"))(**request)
                except Exception as error:
                    line.send(kind="exit", node=request.get("name", "ap"), **_failure(error, "Ray failed"))


def _failure(error: Exception, what: str) -> Event:
    if isinstance(error, RayTaskError) and isinstance(error.cause, OSError):
        error = error.cause
    if isinstance(error, AirloomError):
        return {"status": error.exit_status, "message": str(error)}
    cause = str(error) if isinstance(error, OSError) else "".join(traceback.format_exception(error))
    return {"status": 1, "message": f"{what}: {cause.rstrip()}"}


class _Session:
    """Each public method is a request of the launcher's."""

    def __init__(self, line: Line, cluster: Cluster, spread: bool) -> None:
        self._line, self._cluster, self._spread = line, cluster, spread
        self._launcher: dict[str, Any] = {}
        self._folder = Path()
        self._planned: dict[str, Handle] = {}
        self._busy: dict[str, tuple[Handle, threading.Thread]] = {}
        self._lost_on: dict[str, Machine] = {}
        self._idle: list[Handle] = []
        self._lock = threading.Lock()

    def introduce(self, launcher: dict[str, Any]) -> None:
        self._launcher = launcher

    def plan(self, folder: str, names: list[str]) -> None:
        """Start all the actors of a run at once, so that hosts are ready by the time the AP listens."""
        self._folder = Path(folder)
        home, machines = self._machines("ap"), self._machines()
        places: dict[Machine, list[str]] = {}
        for name in names:
            self._planned[name] = handle = self._hire(home if name == "ap" else machines, for_cells=False)
            places.setdefault(handle.machine, []).append(name)
        for machine, there in places.items():
            self._tell_place(machine, there)

    def start(self, name: str, spec: dict[str, Any]) -> None:
        if not (handle := self._planned.pop(name, None)):
            handle = self._hire(self._machines(name), for_cells=False)
            self._tell_place(handle.machine, [name])
        if self._spread:
            address = handle.machine.address
            spec["bind"] = f"{f'[{address}]' if ':' in address else address}:{split_address(spec['bind'])[1]}"
        if spec["role"] == "device":
            spec["credentials"]["key"] = ""

        def work() -> Event:
            spec["paths"], environ = ({}, {}) if handle.at_home else handle.ship(self._folder)
            handle.call("start_node", spec, environ)
            return self._follow(name, handle)

        self._begin(name, handle, work, reuse=False)

    def play(self, name: str, folder: str) -> None:
        """Play a whole run on one machine, with local nodes, and leave its files in `folder`."""
        from airloom_core.formats.folder import RunFolder

        handle, path = self._hire(self._machines(name), for_cells=True), Path(folder)

        def work() -> Event:
            if handle.at_home:
                handle.call("start_cell", folder, {}, {})
                return self._follow(name, handle)
            with RunFolder(path).locked():
                draft = handle.upload(path, filter(Path.is_file, path.glob("[!.]*")))
                handle.call("start_cell", draft, *handle.ship(path))
                ending = self._follow(name, handle)
                handle.download_run(draft, path)
            return ending

        self._begin(name, handle, work, reuse=True)

    def stop(self, name: str) -> None:
        if busy := self._busy.get(name):
            busy[0].actor.stop.remote()

    def kill(self, name: str) -> None:
        if busy := self._busy.get(name):
            for event in busy[0].last_words():
                self._line.send(**event, node=name)
            busy[0].kill()

    def close(self) -> None:
        """Nodes are still busy only if the launcher has died. They get the time to write their summaries."""
        busy = self._busy.copy()
        for name in busy:
            self.stop(name)
        give_up = time.monotonic() + STOP_GRACE_S
        for handle, thread in busy.values():
            thread.join(max(0.0, give_up - time.monotonic()))
            handle.kill()
        for handle in self._planned.values():
            self._cluster.release(handle.machine)
        for handle in (*self._planned.values(), *self._idle):
            handle.kill()

    def _machines(self, name: str = "") -> list[Machine]:
        """Where a job may go. A run that began on one machine has no TLS, so it stays there.

        A job that was lost goes elsewhere if it can, as Ray takes up to a minute to give a machine up.
        """
        machines = self._cluster.machines()[: None if self._spread and name != "ap" else 1]
        return [it for it in machines if it.cores and it != self._lost_on.get(name)] or machines

    def _hire(self, machines: list[Machine], for_cells: bool) -> Handle:
        machine = self._cluster.claim(machines)
        with self._lock:
            if idle := next((handle for handle in self._idle if handle.machine == machine), None):
                self._idle.remove(idle)
        return idle or Handle(self._cluster, machine, self._launcher, for_cells)

    def _tell_place(self, machine: Machine, names: list[str]) -> None:
        kind = "embedded Ray" if self._cluster.embedded else "Ray"
        self._line.send(kind="note", node="ap", text=f"{kind} on {machine.address}: {', '.join(names)}")

    def _follow(self, name: str, handle: Handle) -> Event:
        return handle.follow(lambda event: self._line.send(**event | {"node": name}))

    def _begin(self, name: str, handle: Handle, work: Callable[[], Event], reuse: bool) -> None:
        def live() -> None:
            sound = False
            try:
                handle.wait_until_ready()
                ending, sound = work(), True
            except (RayActorError, ActorUnschedulableError):
                ending, self._lost_on[name] = {"status": None}, handle.machine
            except Exception as error:
                ending = _failure(error, f"{name} failed on {handle.machine.address}")
            if reuse and sound:
                with self._lock:
                    self._idle.append(handle)
            else:
                handle.kill()
            self._cluster.release(handle.machine)
            del self._busy[name]
            self._line.send(**ending | {"kind": "exit", "node": name})

        thread = threading.Thread(target=live, daemon=True)
        self._busy[name] = handle, thread
        thread.start()
