"""The launcher's side of the fork server: starting a child process, and following it.

Each process has a fork server of its own, which all its threads share. Only the standard library is imported here,
so that the command line can start the fork server first and load the rest meanwhile.
"""

import atexit
import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from airloom.runtimes import child, fork_server
from airloom.runtimes.environment import NODE_DEFAULTS, ONE_THREAD

_lock = threading.RLock()
_sockets: WeakSet[socket.socket] = WeakSet()
_server: "_ForkServer | None" = None


def may_fork() -> bool:
    """On macOS a fork of a process that has imported gRPC is unsafe, so each node starts a new interpreter."""
    return sys.platform == "linux" and not os.environ.get("AIRLOOM_NO_FORK")


def _environment() -> dict[str, str]:
    return {**NODE_DEFAULTS, **os.environ, **ONE_THREAD, "GRPC_ENABLE_FORK_SUPPORT": "0"}


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    with _lock:
        pair = socket.socketpair()
        _sockets.update(pair)
    return pair


class _ForkServer:
    def __init__(self) -> None:
        self.socket, theirs = _socket_pair()
        self.loaded: set[bytes] = set()
        self._unacknowledged = 0
        with theirs:
            self.process = subprocess.Popen(
                fork_server.python_command(fork_server.__name__, theirs.fileno()),
                env=_environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C reaches the launcher alone, which ends nodes in order
            )

    def load(self, request: bytes) -> None:
        if request not in self.loaded:
            self.loaded.add(request)
            with suppress(ConnectionError):
                self.socket.sendall(request)

    def start_child(self, request: bytes, connection: socket.socket) -> None:
        """Return once the server has the connection: macOS can lose a descriptor that is closed in transit."""
        with suppress(ConnectionError):
            socket.send_fds(self.socket, [request], [connection.fileno(), 2])
            self._unacknowledged += 1  # more than one if Ctrl-C cut an earlier wait short
            while self._unacknowledged and self.socket.recv(1):
                self._unacknowledged -= 1
            if not self._unacknowledged:
                return
        self.end()  # it has just died, and the child's connection will close

    def end(self) -> None:
        self.process.kill()
        self.process.wait()
        self.socket.close()


def _running_server() -> _ForkServer:
    global _server
    if _server is None or _server.process.poll() is not None:
        _server = _ForkServer()
    return _server


def warm_up(numba: bool = False, accountant: bool = False, pytorch: bool = False) -> None:
    """Have the fork server load the node code in the background. Each further library takes a second or two."""
    if may_fork():
        with _lock:
            _running_server().load(fork_server.LOAD_NODES)
            if numba:
                _running_server().load(fork_server.LOAD_NUMBA)
            if accountant:
                _running_server().load(fork_server.LOAD_ACCOUNTANT)
            if pytorch:
                _running_server().load(fork_server.LOAD_PYTORCH)


class Process:
    """Calls `function(argument, emit, stop)`, named as `module:name`, in this process's folder and environment.

    `on_event` gets its events, on another thread. The last is an `exit` with the fields that the function returned.
    The child has `grace_s` to return once it is stopped or this process has died.
    """

    def __init__(
        self,
        name: str,
        function: str,
        argument: Any,
        on_event: Callable[[dict[str, Any]], None],
        grace_s: float = 0,
        fork: bool = True,
    ) -> None:
        request = {"name": name, "function": function, "argument": argument, "grace_s": grace_s}
        request |= {"cwd": os.getcwd(), "environ": _environment(), "path": sys.path}  # noqa: PTH109
        self._connection, theirs = _socket_pair()
        self._pid: int | None = None
        with _lock, theirs:
            if fork := fork and may_fork():
                warm_up()
            _running_server().start_child(fork_server.FORK if fork else fork_server.SPAWN, theirs)
        self.send(request)
        self._reader = threading.Thread(target=self._read, args=[on_event], daemon=True)
        self._reader.start()

    def _read(self, on_event: Callable[[dict[str, Any]], None]) -> None:
        """Pass events on. The connection closes when the process is gone, and only then is its exit told."""
        ending = {"kind": "exit", "status": None}
        with self._connection, self._connection.makefile("rb") as lines, suppress(OSError, ValueError):
            for line in lines:
                event = json.loads(line)
                self._pid = event.get("pid", self._pid)
                if event["kind"] == "exit":
                    ending = event
                else:
                    on_event(event)
        self._pid = None
        on_event(ending)

    def send(self, message: Any) -> None:
        """After the request, each goes to `child.messages`."""
        with suppress(OSError):
            self._connection.sendall(json.dumps(message, default=str).encode() + b"\n")

    def stop(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)

    def wait(self) -> None:
        self._reader.join(child.LONGEST_GRACE_S)

    def kill(self) -> None:
        self.stop()
        if pid := self._pid:
            child.kill_group(pid)
        self.wait()


@atexit.register
def _end_server() -> None:
    if _server:
        _server.end()


def _after_fork() -> None:
    """In a fork of this process, let go of the parent's sockets: its children stop when those are closed."""
    global _server
    _server = None
    for inherited in _sockets:
        if (descriptor := inherited.detach()) >= 0:
            os.close(descriptor)
    _lock.release()


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork)
