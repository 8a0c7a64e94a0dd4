"""The driver's hold on one actor: starting it, and moving files and events."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from airloom.runtimes.ray.actor import Actor, build
from airloom.runtimes.ray.cluster import Cluster, Machine
from airloom.runtimes.runtime import Event
from airloom_core.errors import BadInput, RunFailed

START_S = 120.0
_BATCH_S = 0.02

_Remote: Any = ray.remote(Actor)
_LAST_WORDS_S = 1.0
# Nodes reserve no CPUs: those of a run wait for each other, so one left pending would stall them all.
_OPTIONS = {"num_cpus": 0, "max_concurrency": 2, "enable_task_events": False}


class Handle:
    def __init__(self, cluster: Cluster, machine: Machine, launcher: dict[str, Any], for_cells: bool) -> None:
        """Begin to start an actor, without waiting for it."""
        self._cluster, self.machine = cluster, machine
        self._named_data = Path(launcher["named_data"])
        self.at_home = machine.id == cluster.home_id
        place = NodeAffinitySchedulingStrategy(machine.id, soft=False)
        self.actor = _Remote.options(scheduling_strategy=place, **_OPTIONS).remote()
        self._settled = self.actor.settle.remote(launcher if self.at_home else None, for_cells)
        self._checked = cluster.embedded

    def call(self, method: str, *arguments: Any) -> Any:
        return ray.get(getattr(self.actor, method).remote(*arguments))

    def kill(self) -> None:
        ray.kill(self.actor)

    def last_words(self) -> list[Event]:
        """What the actor has printed since it was last asked, unless it is dead or frozen."""
        with suppress(ray.exceptions.RayError):
            return list(ray.get(self.actor.printed.remote(), timeout=_LAST_WORDS_S))
        return []

    def wait_until_ready(self) -> None:
        address = self.machine.address
        try:
            ray.get(self._settled, timeout=START_S)
        except ray.exceptions.GetTimeoutError:
            raise RunFailed(f"Ray started no actor on {address} in {START_S:g} s; see `ray status`") from None
        except (ray.exceptions.RayTaskError, ray.exceptions.RayActorError) as error:
            if isinstance(error, ray.exceptions.RayActorError) and not error.actor_init_failed:
                raise
            raise BadInput(
                f"{address} cannot load Airloom; install it in the Python that runs Ray there\n{error}"
            ) from None
        if not self._checked:
            theirs = self.call("build")
            for name, ours in build().items():
                if theirs.get(name) != ours:
                    raise BadInput(
                        f"{address} has {name} {theirs.get(name)}, but this machine has {ours}; "
                        "install the same on both"
                    )
            self._checked = True

    def follow(self, tell: Callable[[Event], None]) -> Event:
        """Pass the actor's events on, and give the last."""
        while True:
            for event in self.call("events"):
                if event["kind"] == "exit":
                    return dict(event)
                tell(event)
            time.sleep(_BATCH_S)

    def ship(self, folder: Path) -> tuple[dict[str, str], dict[str, str]]:
        """Copy what the scenario of a run folder reads. Gives the keys and the variables that lead to it."""
        from airloom.runtimes.ray.parcels import NAMED_DATA, parcels
        from airloom_core.formats.folder import RunFolder

        paths = {}
        with self._cluster.shipping(self.machine):
            for parcel in parcels(RunFolder(folder), self._named_data):
                digest = parcel.digest()
                copy = self.call("find_copy", digest)
                copy = copy or self.call("keep", self.upload(parcel.base, parcel.files), digest)
                paths[parcel.key] = str(Path(copy, parcel.target))
        environ = {NAMED_DATA: paths.pop(NAMED_DATA)} if NAMED_DATA in paths else {}
        return paths, environ

    def upload(self, base: Path, files: Iterable[Path]) -> str:
        from airloom.runtimes.ray.parcels import blocks

        draft: str = self.call("new_draft")
        try:
            for path in files:
                for block in blocks(path):
                    self.call("append", draft, str(path.relative_to(base)), block)
        except (OSError, ray.exceptions.RayTaskError):
            self.call("discard", draft)
            raise
        return draft

    def download_run(self, draft: str, folder: Path) -> None:
        """Bring a run's files home. The checkpoint follows the records that it counts, and the summary is last."""
        from airloom.runtimes.ray.parcels import BLOCK_BYTES
        from airloom_core.formats.folder import RunFolder, replacing

        run, sizes = RunFolder(folder), self.call("sizes", draft)
        run.drop_summary()
        for name in sorted(sizes, key=lambda name: (name == "summary.json", name == run.checkpoint.name)):
            if name != "scenario.toml":
                with replacing(folder / name) as file:
                    for offset in range(0, sizes[name], BLOCK_BYTES):
                        file.write(self.call("read", draft, name, offset, BLOCK_BYTES))
        if run.checkpoint.name not in sizes:
            run.checkpoint.unlink(missing_ok=True)
        self.call("discard", draft)
