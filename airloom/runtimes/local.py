"""Nodes as processes of this machine, on loopback."""

import json
import os
import socket
import threading
from contextlib import suppress
from dataclasses import asdict
from queue import SimpleQueue

from airloom.runtimes import nursery
from airloom.runtimes.runtime import MOST_DEFAULT_HOSTS, Event, NodeSpec
from airloom_core.wire.credentials import Credentials


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalNode:
    def __init__(self, spec: NodeSpec, events: SimpleQueue[Event]) -> None:
        self._line = nursery.spawn({"spec": asdict(spec)})
        self._pid: int | None = None
        self._reader = threading.Thread(target=self._read, args=(spec.name, events), daemon=True)
        self._reader.start()

    def _read(self, name: str, events: SimpleQueue[Event]) -> None:
        """Pass events on. The line closes when the process is gone, and only then is its exit told."""
        ending: Event = {"kind": "exit", "status": None}
        with self._line, self._line.makefile("rb") as lines, suppress(OSError, ValueError):
            for line in lines:
                event = json.loads(line)
                self._pid = event.get("pid", self._pid)
                if event["kind"] == "exit":
                    ending = event
                else:
                    events.put(event | {"node": name})
        self._pid = None
        events.put(ending | {"node": name})

    def stop(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)

    def kill(self) -> None:
        self.stop()
        if pid := self._pid:
            nursery.end_group(pid)
        self._reader.join(5)


class LocalRuntime:
    def __init__(self) -> None:
        self.credentials = Credentials()
        nursery.warm_up()

    def default_hosts(self) -> int:
        return min(cores(), MOST_DEFAULT_HOSTS)

    def start(self, spec: NodeSpec, events: SimpleQueue[Event]) -> LocalNode:
        return LocalNode(spec, events)

    def close(self) -> None:
        """The nursery stays for the next run."""
