"""The launcher's side of a line."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from airloom.runtimes.ray.line import dial, forget_driver
from airloom.runtimes.runtime import STOP_GRACE_S, Event, raise_if_failed
from airloom_core.datasets.download import folder_of
from airloom_core.errors import RunFailed

JOIN_S = 120.0
_LOST: Event = {
    "kind": "exit",
    "status": 1,
    "message": "Ray has gone: its head or this machine's part of it ended",
}


class Client:
    """A session on Ray, which is started or joined if need be."""

    def __init__(self) -> None:
        self._line = dial()
        self._lock = threading.Lock()
        self._listeners: dict[str, Callable[[Event], None]] = {}
        self._lost = False
        try:
            ready = self._greeting()
        except BaseException:
            self._line.close()
            raise
        self.embedded: bool = ready["embedded"]
        self.machines: list[tuple[str, int]] = ready["machines"]
        """The address and the cores of each."""
        here = {"cwd": Path.cwd(), "environ": dict(os.environ), "path": sys.path}
        self.ask("introduce", launcher=here | {"named_data": folder_of("").resolve()})
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _greeting(self) -> Event:
        self._line.socket.settimeout(JOIN_S)
        for message in self._line:
            self._line.socket.settimeout(None)  # the session bounds its own wait for machines
            if message["kind"] == "ready":
                return message
            if message["kind"] == "note":
                print(message["text"], file=sys.stderr, flush=True)
            else:
                forget_driver()
                raise_if_failed(message)
        forget_driver()
        raise RunFailed(f"Ray ended, or did not answer in {JOIN_S:g} s; check the cluster with `ray status`")

    def ask(self, do: str, **fields: Any) -> None:
        self._line.send(do=do, **fields)

    def listen(self, name: str, listener: Callable[[Event], None]) -> None:
        """Have the events of a job told, up to its `exit`, which comes whatever happens to Ray."""
        with self._lock:
            if self._lost:
                listener(_LOST | {"node": name})
            else:
                self._listeners[name] = listener

    def jobs(self) -> list[str]:
        with self._lock:
            return list(self._listeners)

    def _read(self) -> None:
        for event in self._line:
            if event["kind"] == "output":  # what users' code prints is log, not result
                with suppress(OSError, ValueError):
                    print(event["text"], end="", file=sys.stderr, flush=True)
                continue
            with self._lock:
                find = self._listeners.pop if event["kind"] == "exit" else self._listeners.get
                if listener := find(event["node"], None):
                    listener(event)
        with self._lock:
            self._lost = True
            while self._listeners:
                name, listener = self._listeners.popitem()
                listener(_LOST | {"node": name})
        self._line.close()

    def close(self) -> None:
        """Return once the session has killed its actors."""
        self._line.hang_up()
        self._reader.join(2 * STOP_GRACE_S)
