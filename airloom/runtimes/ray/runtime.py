"""Nodes as Ray actors: the AP on this machine, beside its run folder, and the rest wherever there is room."""

import threading
from collections.abc import Sequence
from dataclasses import asdict
from queue import SimpleQueue

from airloom.runtimes.ray.client import Client
from airloom.runtimes.runtime import MOST_DEFAULT_HOSTS, STOP_GRACE_S, Event, NodeSpec
from airloom_core.wire.credentials import Credentials
from airloom_core.wire.transport import MAX_HOSTS


class RayNode:
    def __init__(self, client: Client, name: str, events: SimpleQueue[Event]) -> None:
        self._client, self._name, self._events = client, name, events
        self._gone = threading.Event()
        client.listen(name, self._hear)

    def _hear(self, event: Event) -> None:
        if event["kind"] == "exit":
            self._gone.set()
        self._events.put(event)

    def stop(self) -> None:
        if not self._gone.is_set():
            self._client.ask("stop", name=self._name)

    def kill(self) -> None:
        if not self._gone.is_set():
            self._client.ask("kill", name=self._name)
            self._gone.wait(STOP_GRACE_S)


class RayRuntime:
    def __init__(self) -> None:
        self._client = Client()
        self.credentials = Credentials.with_tls() if len(self._client.machines) > 1 else Credentials()

    def default_hosts(self) -> int:
        hosts = sum(min(cores, MOST_DEFAULT_HOSTS) for _, cores in self._client.machines)
        return max(1, min(hosts, MAX_HOSTS))

    def reserve(self, specs: Sequence[NodeSpec]) -> None:
        self._client.ask("plan", folder=specs[0].folder, names=[spec.name for spec in specs])

    def start(self, spec: NodeSpec, events: SimpleQueue[Event]) -> RayNode:
        node = RayNode(self._client, spec.name, events)
        self._client.ask("start", name=spec.name, spec=asdict(spec))
        return node

    def close(self) -> None:
        """Ray stays for the next run."""
        self._client.close()
