"""The machines of a Ray cluster, and how much of them a run should reserve."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from airloom.runtimes.ray.connection import EMBEDDED, cluster_address
from airloom_core.errors import BadInput
from airloom_core.wire.transport import MAX_HOSTS

Resources = Mapping[str, float]
"""Amounts by Ray's names, `CPU` and `GPU`."""


class Machine(NamedTuple):
    id: str
    address: str
    port: int
    resources: Resources

    @property
    def cpus(self) -> int:
        return math.ceil(self.resources.get("CPU", 0))


def machine_types() -> list[dict[str, Any]]:
    """Those of the cluster file that `ray up` leaves on the head. A Ray that `ray.init` started has none."""
    path = Path.home() / "ray_bootstrap_config.yaml"
    config = yaml.safe_load(path.read_text()) if path.exists() and cluster_address() != EMBEDDED else {}
    return list(config.get("available_node_types", {}).values())


def at_most(machines: Sequence[Machine]) -> list[Resources]:
    """The resources of each machine, once the autoscaler has added all that it may. The first is the head."""
    workers = [
        it["resources"] for it in machine_types() if it.get("resources") for _ in range(it["max_workers"])
    ]
    now = [machine.resources for machine in machines]
    return [now[0], *workers] if len(workers) >= len(now) else now


def share_that_fits(need: Resources, count: int, held: float, machines: Sequence[Resources]) -> float:
    """The largest of 1, 1/2, 1/3, ... such that `count` hosts fit if each reserves that share of `need`, or 0.

    This process already holds the room of `held` hosts. A run must not wait for it: it may be an open episode's.
    """
    if "GPU" in need and not any(machine.get("GPU") for machine in machines):
        raise BadInput("the run needs a GPU, and the Ray cluster has none; see `ray status`")
    for parts in range(1, MAX_HOSTS + 1):
        room = sum(min(it.get(name, 0) * parts // amount for name, amount in need.items()) for it in machines)
        if room >= count + held * parts:
            return math.floor(10_000 / parts) / 10_000  # Ray counts in ten-thousandths
    return int("GPU" in need)  # Ray shows a GPU only to an actor that has reserved it
