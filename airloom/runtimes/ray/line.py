"""The launcher's way to Ray.

Ray runs in a driver process of its own. Starting it changes the environment, the process group and the signal
handlers, and losing the cluster ends the process: none of that may befall a user's program or notebook. Only the
standard library is imported here, so that the command line can start Ray first and load the rest meanwhile.
"""

import atexit
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

EMBEDDED = "local"
"""The address of a Ray that is started for this process alone."""

_GOODBYE_S = 15.0


class Line:
    """Messages as lines of JSON. Any thread may send, and one receives."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._reader = end.makefile("rb")
        self._sending = threading.Lock()

    def send(self, **message: Any) -> None:
        with self._sending, suppress(OSError):  # the reader learns that the far end is gone
            self.socket.sendall(json.dumps(message, default=str).encode() + b"\n")

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with suppress(OSError, ValueError):
            while text := self._reader.readline():
                yield json.loads(text)

    def hang_up(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self._reader.close()
        self.socket.close()


class _Driver:
    def __init__(self, address: str) -> None:
        self._scratch = tempfile.mkdtemp(prefix="airloom-", dir=_ray_temp())
        self.door, theirs = socket.socketpair()
        with theirs:
            arguments = str(theirs.fileno()), address, self._scratch
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "airloom.runtimes.ray.driver", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C reaches the launcher alone, which ends nodes in order
            )
        atexit.register(self.end)

    def end(self) -> None:
        self.door.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_GOODBYE_S)
        self.process.kill()
        shutil.rmtree(self._scratch, ignore_errors=True)


_lock = threading.RLock()
_drivers: dict[str, _Driver] = {}


def _ray_temp() -> Path:
    """Not $TMPDIR: Ray keeps sockets here, whose paths may have only about 100 characters."""
    return Path(os.environ.get("RAY_TMPDIR") or "/tmp")


def answers(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, ValueError, OverflowError):
        return False
    return True


def cluster_address() -> str:
    """$RAY_ADDRESS, or else the cluster that this user joined this machine to with `ray start`."""
    if given := os.environ.get("RAY_ADDRESS"):
        return given
    with suppress(OSError):
        note = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir(), "ray", "ray_current_cluster")
        if note.stat().st_uid == os.getuid() and answers(address := note.read_text().strip()):
            return address
    return EMBEDDED


def warm_up() -> _Driver | None:
    """The driver, which is started if it is not there. A process that has called `ray.init` needs none."""
    if getattr(sys.modules.get("ray"), "is_initialized", bool)():
        return None
    address = cluster_address()
    with _lock:
        if address not in _drivers or _drivers[address].process.poll() is not None:
            _drivers[address] = _Driver(address)
        return _drivers[address]


def dial() -> Line:
    """A line to a new session."""
    ours, theirs = socket.socketpair()
    with _lock:
        if driver := warm_up():
            with theirs, suppress(OSError):  # a driver that has just died shows as a closed line
                socket.send_fds(driver.door, [b"\0"], [theirs.fileno()])
        else:
            from airloom.runtimes.ray.cluster import joined
            from airloom.runtimes.ray.session import serve

            threading.Thread(target=serve, args=(Line(theirs), joined), daemon=True).start()
    return Line(ours)


def forget_driver() -> None:
    """End a driver that could not reach its cluster, so that the next run tries afresh."""
    with _lock:
        if driver := _drivers.pop(cluster_address(), None):
            driver.end()
