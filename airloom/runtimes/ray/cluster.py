"""The machines of a Ray cluster: waiting for them, and choosing among them."""

import functools
import math
import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import ray
import yaml

from airloom_core.errors import BadInput

WAIT_S = 120.0


@dataclass(frozen=True)
class Machine:
    id: str
    address: str
    cores: int


def _setting(name: str) -> float | None:
    text = os.environ.get(name)
    try:
        if not text or 0 <= float(text) < math.inf:
            return float(text) if text else None
    except ValueError:
        pass
    raise BadInput(f"{name}: it should be a number, 0 or more, but is {text!r}")


def _promised_machines() -> int:
    """The head and the least number of workers, by the file that `ray up` leaves on the head."""
    path = Path.home() / "ray_bootstrap_config.yaml"
    config = yaml.safe_load(path.read_text()) if path.exists() else {}
    return 1 + sum(kind.get("min_workers", 0) for kind in config.get("available_node_types", {}).values())


class Cluster:
    """What the sessions of one driver share."""

    def __init__(self, embedded: bool) -> None:
        self.embedded = embedded
        self.home_id = ray.get_runtime_context().get_node_id()
        self._lock = threading.Lock()
        self._actors: Counter[str] = Counter()
        self._first_asked = time.monotonic()
        self._shipping: dict[str, threading.Lock] = {}

    def machines(self) -> list[Machine]:
        """The live ones, with the launcher's first."""
        alive = [
            Machine(node["NodeID"], node["NodeManagerAddress"], math.ceil(node["Resources"].get("CPU", 0)))
            for node in ray.nodes()
            if node["Alive"]
        ]
        return sorted(alive, key=lambda machine: (machine.id != self.home_id, machine.address))

    def gather(self, say: Callable[[str], None]) -> list[Machine]:
        """Wait for the machines that should be there. The time is counted once, not for each run."""
        if self.embedded:
            return self.machines()
        expected, wait_s = _setting("AIRLOOM_RAY_MACHINES"), _setting("AIRLOOM_RAY_WAIT_S")
        expected = _promised_machines() if expected is None else expected
        give_up = self._first_asked + (WAIT_S if wait_s is None else wait_s)
        machines = self.machines()
        if len(machines) < expected and (left_s := give_up - time.monotonic()) > 0:
            say(
                f"Ray has {len(machines)} of {expected:g} machines; waiting up to {math.ceil(left_s)} s for the rest"
            )
        while len(machines) < expected and time.monotonic() < give_up:
            time.sleep(0.25)
            machines = self.machines()
        if len(machines) < expected:
            say(f"Ray has only {len(machines)} of {expected:g} machines; going on without the rest")
        return machines

    def claim(self, machines: list[Machine]) -> Machine:
        """The one with the fewest of this driver's busy actors for each core."""
        with self._lock:
            chosen = min(
                machines, key=lambda it: (self._actors[it.id] + 1) / it.cores if it.cores else math.inf
            )
            self._actors[chosen.id] += 1
        return chosen

    def release(self, machine: Machine) -> None:
        with self._lock:
            self._actors[machine.id] -= 1

    def shipping(self, machine: Machine) -> threading.Lock:
        """Held while files go to a machine, so that each goes once."""
        return self._shipping.setdefault(machine.id, threading.Lock())


def joined() -> Cluster:
    """The cluster that the user's own `ray.init` gave this process."""
    if ray.util.client.ray.is_connected():
        raise BadInput("this process is a Ray client (ray://); run Airloom on a machine of the cluster")
    context = ray.get_runtime_context()
    return _of_job(context.get_node_id(), context.get_job_id())


@functools.lru_cache(maxsize=1)
def _of_job(*_: str) -> Cluster:
    return Cluster(embedded=False)
