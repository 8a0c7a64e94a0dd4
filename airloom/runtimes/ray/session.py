"""The actors of one run or one sweep, and the CPUs and GPUs that they hold.

The launcher calls a session's public methods, from several threads. An ending without a status is a lost actor.
"""

import shutil
import threading
import time
import traceback
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray.exceptions import ActorUnschedulableError, RayActorError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from airloom.runtimes.ray import bundles
from airloom.runtimes.ray.cluster import Machine, at_most, share_that_fits
from airloom.runtimes.ray.connection import answers
from airloom.runtimes.ray.handle import Handle, OnEvent, live_machines
from airloom.runtimes.runtime import STOP_GRACE_S, Event, NodeSpec
from airloom_core.errors import AirloomError, BadInput, RunFailed
from airloom_core.formats.folder import RunFolder, replacing

_sessions: dict[str, "_Session"] = {}


def call(key: str, method: str, *arguments: Any, on_event: OnEvent) -> Any:
    """Call a method of the session `key`, which `open_run` or `open_sweep` makes. Raises only `AirloomError`."""
    try:
        if kind := {"open_run": _Run, "open_sweep": _Sweep}.get(method):
            _sessions[key] = kind(*arguments)
            return None
        session = _sessions.pop(key) if method == "close" else _sessions[key]
        return getattr(session, method)(on_event, *arguments)
    except (RayActorError, ActorUnschedulableError):
        return {"status": None}
    except AirloomError:
        raise
    except Exception as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        raise RunFailed(
            f"Ray failed: {cause if isinstance(cause, OSError) else traceback.format_exc()}"
        ) from None


def stop_all() -> None:
    """The launcher is gone. Give each run's AP the time to write its summary."""
    sessions = list(_sessions.values())
    give_up = time.monotonic() + STOP_GRACE_S
    for session in sessions:
        session.stop(print)
    while time.monotonic() < give_up and any(session.busy for session in sessions):
        time.sleep(0.02)


class _Session:
    def __init__(self, launcher: dict[str, Any], embedded: bool) -> None:
        if ray.util.client.ray.is_connected():
            raise BadInput("this process is a Ray client (ray://); run Airloom on a machine of the cluster")
        self._launcher, self._embedded = launcher, embedded
        self._handles: dict[Any, Handle] = {}
        self._lock = threading.Lock()
        self._stopped = False
        self.busy: set[Any] = set()

    def survey(self, _: OnEvent) -> tuple[list[Machine], float]:
        """The machines, and how many CPUs are free."""
        return live_machines(), ray.available_resources().get("CPU", 0)

    def stop(self, _: OnEvent, name: str | None = None) -> None:
        """Ask one actor to end, or all."""
        with self._lock:
            self._stopped = self._stopped or name is None
            for handle in [self._handles[name]] if name else list(self._handles.values()):
                handle.stop()

    def close(self, _: OnEvent) -> None:
        for handle in list(self._handles.values()):
            ray.kill(handle.actor)


class _Run(_Session):
    """The hosts wait for each other, so one placement group holds the room of all of them, or of none."""

    _group: Any = None
    _share = 0.0
    _spread = False
    held = 0.0

    def reserve(self, on_event: OnEvent, specs: list[NodeSpec], unbounded: bool) -> None:
        self._specs = specs
        self._ended = set[str]()
        needs = [{k: v for k, v in {"CPU": it.cpus, "GPU": it.gpus}.items() if v} for it in specs]
        if (needs := list(filter(None, needs))) and not self._embedded:
            held = sum(it.held for it in list(_sessions.values()) if isinstance(it, _Run))
            self._share = (
                1 if unbounded else share_that_fits(needs[0], len(needs), held, at_most(live_machines()))
            )
            self.held = self._share * len(needs)
        if self._share:
            shares = [{name: amount * self._share for name, amount in it.items()} for it in needs]
            self._group = ray.util.placement_group(shares, "SPREAD")
        for spec in specs:
            self.start_actor(on_event, spec)

    def start_actor(self, _: OnEvent, spec: NodeSpec) -> None:
        """Ask for a node's actor, unless `reserve` has. Ray takes a minute to give a machine up, so we ask it."""
        if (old := self._handles.get(spec.name)) and spec.name not in self._ended:
            return
        self._ended.discard(spec.name)
        last = old.ready.result() if old and old.ready.done() and not old.ready.exception() else None
        lost = last if last and not spec.gpus and not answers(f"{last.address}:{last.port}") else None
        index = [it.name for it in self._specs if it.role == spec.role].index(spec.name)
        options = {}
        if self._group and spec.role != "ap" and not lost:
            place: Any = PlacementGroupSchedulingStrategy(self._group, index % self._group.bundle_count)
            options = {"num_cpus": spec.cpus * self._share, "num_gpus": spec.gpus * self._share}
        else:
            machines = live_machines()
            fit = [it for it in machines if it.cpus and it != lost and spec.role != "ap"] or machines[:1]
            place = NodeAffinitySchedulingStrategy(fit[index % len(fit)].id, soft=False)
        function = "airloom.runtimes.node:run_node_from_fields"
        self._handles[spec.name] = Handle(function, self._launcher, scheduling_strategy=place, **options)

    def run_node(self, on_event: OnEvent, spec: NodeSpec) -> Event:
        handle = self._handles[spec.name]
        try:
            self.busy.add(spec.name)
            if spec.role == "ap" and not self._await_turn(handle, on_event):
                return {"status": None}
            host = f"[{address}]" if ":" in (address := handle.ready.result().address) else address
            paths, environ = handle.ship(Path(self._specs[0].folder))
            spec = replace(spec, paths=paths, bind=f"{host}:0" if self._spread else spec.bind)
            if spec.role == "device":
                spec = replace(spec, credentials=replace(spec.credentials, key=""))
            return handle.run(asdict(spec), environ, on_event)
        finally:
            self._ended.add(spec.name)
            self.busy.discard(spec.name)

    def _await_turn(self, ap: Handle, on_event: OnEvent) -> bool:
        """Wait for room, and say where the nodes are. The AP's `recovery.wait_s` begins only afterwards."""
        if self._group and not self._group.wait(2):
            each = ", ".join(f"{amount:g} {name}" for name, amount in self._group.bundle_specs[0].items())
            text = f"waiting until Ray has room for {self._group.bundle_count} × {each}; see `ray status`"
            on_event({"kind": "note", "text": text})
            while not self._group.wait(1):
                if ap.stopped:
                    return False
        places = defaultdict(list)
        for name, handle in self._handles.items():
            with suppress(RayActorError):  # the launcher starts it again
                places[handle.ready.result().address].append(name)
        for address, names in places.items():
            text = f"{'embedded Ray' if self._embedded else 'Ray'} on {address}: {', '.join(names)}"
            on_event({"kind": "note", "text": text})
        self._spread = len(live_machines()) > 1
        return True

    def kill(self, on_event: OnEvent, name: str) -> None:
        handle = self._handles[name]
        with suppress(RayError):  # it may be dead or frozen
            for event in ray.get(handle.actor.printed.remote(), timeout=1) if name in self.busy else ():
                on_event(event)
        handle.stopped = True
        ray.kill(handle.actor)

    def close(self, on_event: OnEvent) -> None:
        super().close(on_event)
        if self._group:
            ray.util.remove_placement_group(self._group)


class _Sweep(_Session):
    """There are as many actors as runs were ever asked for at once. A run takes the first that is free."""

    def __init__(self, launcher: dict[str, Any], embedded: bool) -> None:
        super().__init__(launcher, embedded)
        self._free: SimpleQueue[Handle] = SimpleQueue()

    def run_folder(self, on_event: OnEvent, function: str, folder: Path) -> Event:
        """Call `function` for a run folder on some machine, and leave the run's files in `folder`."""
        with self._lock:
            if self._stopped:
                return {"status": None}
            self.busy.add(folder)
            if len(self._handles) < len(self.busy):
                new = Handle(
                    function, self._launcher, num_cpus=int(not self._embedded), scheduling_strategy="SPREAD"
                )
                self._handles[id(new)] = new
                new.ready.add_done_callback(lambda _: self._free.put(new))
        handle = self._free.get()
        try:
            paths, environ = handle.ship(folder)
            run = handle.run if handle.at_home else partial(_run_a_copy, handle)
            ending = run((folder, paths), environ, on_event)
        except BaseException:
            ray.kill(self._handles.pop(id(handle)).actor)
            raise
        finally:
            self.busy.discard(folder)
        self._free.put(handle)
        return ending


def _run_a_copy(
    handle: Handle, argument: tuple[Path, Any], environ: dict[str, str], on_event: OnEvent
) -> Event:
    """The run's checkpoint comes home after the records that it counts, and its summary last."""
    with (run := RunFolder(argument[0])).locked(), TemporaryDirectory(prefix=".", dir=run.path) as arrived:
        copy = handle.apply(bundles.make_copy, bundles.pack(run.path))
        ending = handle.run((copy, argument[1]), environ, on_event)
        bundles.unpack(handle.apply(bundles.pack, copy), Path(arrived))
        names = {path.name for path in Path(arrived).iterdir()} - {"scenario.toml"}
        run.drop_summary()
        for name in sorted(names, key=lambda name: (name == "summary.json", name == run.checkpoint.name)):
            with Path(arrived, name).open("rb") as source, replacing(run.path / name) as target:
                shutil.copyfileobj(source, target)
        if run.checkpoint.name not in names:
            run.checkpoint.unlink(missing_ok=True)
        handle.apply(shutil.rmtree, copy)
    return ending
