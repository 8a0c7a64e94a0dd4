"""Nodes as processes of this machine, on loopback."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from queue import SimpleQueue

from airloom.runtimes.processes import Process, warm_up
from airloom.runtimes.runtime import MOST_DEFAULT_HOSTS, STOP_GRACE_S, Event, Node, NodeSpec
from airloom_core.wire.credentials import Credentials


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalRuntime:
    def __init__(self) -> None:
        self.credentials = Credentials()
        warm_up()

    def default_hosts(self) -> int:
        return min(cores(), MOST_DEFAULT_HOSTS)

    def reserve(self, specs: Sequence[NodeSpec]) -> None:
        """Local processes share the machine."""

    def start(self, spec: NodeSpec, events: SimpleQueue[Event]) -> Node:
        return Process(
            spec.name,
            "airloom.runtimes.node:run_node_from_fields",
            asdict(spec),
            lambda event: events.put(event | {"node": spec.name}),
            grace_s=STOP_GRACE_S if spec.role == "ap" else 0,
        )

    def close(self) -> None:
        """The fork server stays for the next run."""
