"""A process that has imported the node code once, and forks a node for each request.

Nodes then start in milliseconds and share the memory of their libraries. The launcher's own process is never
forked, as it may hold threads, gRPC or a notebook. Only the standard library is imported up here, so that the
command line can start the nursery first and load the rest meanwhile.
"""

import atexit
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
"""More threads would change the order of sums, and so the bits."""

_lock = threading.Lock()
_running: tuple[subprocess.Popen[bytes], socket.socket] | None = None


def warm_up() -> socket.socket:
    """The line to this process's nursery, which is started if it is not there."""
    global _running
    with _lock:
        if _running is None or _running[0].poll() is not None:
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-c", f"import {__name__} as n; n.serve({theirs.fileno()})"],
                    env={
                        "GRPC_VERBOSITY": "NONE",
                        **os.environ,
                        **ONE_THREAD,
                        "GRPC_ENABLE_FORK_SUPPORT": "0",
                    },
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C reaches the launcher alone, which ends nodes in order
                )
            _running = process, ours
            atexit.register(_end, process)
        return _running[1]


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


def spawn(request: dict[str, Any]) -> socket.socket:
    """Fork a node, and give the line to it. It sends events as lines of JSON, and stops when the line closes."""
    ours, theirs = socket.socketpair()
    with theirs:
        socket.send_fds(warm_up(), [b"\0"], [theirs.fileno(), 2])
    place = {"cwd": os.getcwd(), "environ": dict(os.environ), "path": sys.path}  # noqa: PTH109
    ours.sendall(json.dumps(request | place, default=str).encode() + b"\n")
    return ours


def serve(descriptor: int) -> None:
    import gc

    from airloom.runtimes.child import live

    gc.freeze()  # a collection would touch, and so copy, every shared page
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    launcher = socket.socket(fileno=descriptor)
    while descriptors := socket.recv_fds(launcher, 1, 2)[1]:
        if os.fork() == 0:
            launcher.close()
            _become(live, *descriptors)
        for received in descriptors:
            os.close(received)


def _become(live: Callable[[socket.socket], None], line: int, stderr: int) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.set_inheritable(line, False)
    os.dup2(stderr, 1)  # what users' code prints is log, not result
    os.dup2(stderr, 2)
    os.close(stderr)
    try:
        live(socket.socket(fileno=line))
    finally:
        os._exit(1)
