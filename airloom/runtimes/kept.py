"""Local nodes whose processes are kept from one run to the next, as a process's first run is much the slowest."""

import threading
from dataclasses import asdict
from queue import SimpleQueue

from airloom.runtimes.local import LocalRuntime
from airloom.runtimes.processes import Process
from airloom.runtimes.runtime import STOP_GRACE_S, Event, Node, NodeSpec

_SELF_EXIT_WAIT_S = 0.5


class KeptRuntime(LocalRuntime):
    """For one run at a time. The processes keep the working folder and the environment that they started with."""

    def __init__(self) -> None:
        super().__init__()
        self._nodes: dict[str, _KeptNode] = {}

    def start(self, spec: NodeSpec, events: SimpleQueue[Event]) -> Node:
        node = self._nodes.get(spec.name)
        if not (node and node.begin(spec, events)):
            if node:
                node.process.kill()
            node = self._nodes[spec.name] = _KeptNode(spec, events)
        return node

    def close(self) -> None:
        while self._nodes:
            self._nodes.popitem()[1].process.kill()


class _KeptNode:
    def __init__(self, spec: NodeSpec, events: SimpleQueue[Event]) -> None:
        self._name = spec.name
        self._events = events
        self._lock = threading.Lock()
        self._idle = threading.Event()
        self._is_reusable = True
        grace_s = STOP_GRACE_S if spec.role == "ap" else 0
        self.process = Process(
            spec.name, "airloom.runtimes.node:run_nodes_in_turn", None, self._pass_on, grace_s
        )
        self.process.send(asdict(spec))

    def begin(self, spec: NodeSpec, events: SimpleQueue[Event]) -> bool:
        """Run the next node here, unless the last one failed or the process has died."""
        with self._lock:
            if usable := self._is_reusable and self._idle.is_set():
                self._events = events
                self._idle.clear()
                self.process.send(asdict(spec))
            return usable

    def _pass_on(self, event: Event) -> None:
        with self._lock:
            was_idle = self._idle.is_set()
            if event["kind"] in ("ended", "exit"):
                self._is_reusable = event["kind"] == "ended" and not event["status"]
                self._idle.set()
                event = event | {"kind": "exit"}
            if not was_idle:
                self._events.put(event | {"node": self._name})

    def stop(self) -> None:
        self.process.send({})

    def kill(self) -> None:
        """A node that ends by itself within a moment keeps its process."""
        if not self._idle.wait(_SELF_EXIT_WAIT_S):
            self.process.kill()
