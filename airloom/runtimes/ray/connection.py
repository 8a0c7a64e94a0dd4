"""Finding Ray, and calling the driver. Only the standard library is imported, so that Ray can start first."""

import atexit
import os
import shutil
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

from airloom.runtimes.child import LONGEST_GRACE_S
from airloom.runtimes.processes import Process
from airloom_core.errors import RunFailed

EMBEDDED = "local"
"""The address of a Ray that is started for this process alone."""

_JOIN_S = 120.0
_lock = threading.Lock()
_drivers: dict[tuple[int, str], "Driver"] = {}
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    with (
        suppress(OSError, ValueError, OverflowError),
        socket.create_connection((host.strip("[]"), int(port)), 5),
    ):
        return True
    return False


def cluster_address() -> str:
    """$RAY_ADDRESS, or else the cluster that this user joined this machine to with `ray start`."""
    temporary = (
        os.environ.get("RAY_TMPDIR") or (sys.platform == "linux" and os.environ.get("TMPDIR")) or "/tmp"
    )
    note = Path(temporary, "ray", "ray_current_cluster")
    if given := os.environ.get("RAY_ADDRESS"):
        return given
    with suppress(OSError):
        if note.stat().st_uid == os.getuid() and answers(address := note.read_text().strip()):
            return address
    return EMBEDDED


class Driver:
    """The launcher's hold on a driver process. Its socket lies in a folder that only this user can enter."""

    def __init__(self, address: str) -> None:
        # Not in $TMPDIR: Ray keeps sockets here too, whose paths may have only about 100 characters.
        self._folder = tempfile.mkdtemp(prefix="airloom-", dir=os.environ.get("RAY_TMPDIR") or "/tmp")
        self._owner = os.getpid()
        self._outcome = Future[dict[str, Any]]()
        self.ended = False
        function = "airloom.runtimes.ray.driver:serve"
        argument = (address, self._folder)
        self._process = Process("ray", function, argument, self._on_event, LONGEST_GRACE_S, fork=False)
        atexit.register(self._end)

    def _on_event(self, event: dict[str, Any]) -> None:
        self.ended = event["kind"] == "exit"
        if event["kind"] != "started" and not self._outcome.done():
            self._outcome.set_result(event)

    def wait_until_ready(self) -> dict[str, Any]:
        """The driver's `ready` event, or its `exit`."""
        if not wait([self._outcome], _JOIN_S).done:
            self._end()
        return self._outcome.result()

    def call(self, *request: Any, on_event: Callable[[dict[str, Any]], None]) -> Any:
        """`session.call`, in the driver. Each call has its own connection, so that any thread may make one."""
        try:
            with Client(f"{self._folder}/socket") as connection:
                connection.send(request)
                while (reply := connection.recv())[0] == "event":
                    on_event(reply[1])
        except (OSError, EOFError):
            raise RunFailed("Ray has gone: its head or this machine's part of it ended") from None
        if reply[0] == "error":
            raise reply[1]
        return reply[1]

    def _end(self) -> None:
        if self._owner == os.getpid():
            if self._outcome.done():
                self._process.stop()
                self._process.wait()
            self._process.kill()
            shutil.rmtree(self._folder, ignore_errors=True)


def warm_up() -> Driver | None:
    """This process's driver, which is started if it is not there. One that has called `ray.init` needs none."""
    if getattr(sys.modules.get("ray"), "is_initialized", bool)():
        return None
    key = os.getpid(), cluster_address()
    with _lock:
        if key not in _drivers or _drivers[key].ended:
            _drivers[key] = Driver(key[1])
        return _drivers[key]
