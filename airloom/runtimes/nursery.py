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
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
"""More threads would change the order of sums, and so the bits."""
NODE_DEFAULTS = {
    "GRPC_VERBOSITY": "NONE",
    # glibc would hand each frame's memory back to the kernel, and fault it in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
"""The environment that a node's process should start in, where the user has not said otherwise."""
NO_GRPC_FORKS = {"GRPC_ENABLE_FORK_SUPPORT": "0"}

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
                    env={**NODE_DEFAULTS, **os.environ, **ONE_THREAD, **NO_GRPC_FORKS},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C reaches the launcher alone, which ends nodes in order
                )
            _running = process, ours
            atexit.register(_end, process)
        return _running[1]


def load_numba() -> None:
    """Have the nursery load numba, which takes most of a second, once for all the nodes to come."""
    with suppress(ConnectionError):
        warm_up().sendall(b"\1")


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


def spawn(request: dict[str, Any]) -> socket.socket:
    """Fork a node, and give the line to it. It sends events as lines of JSON, and stops when the line closes."""
    ours, theirs = socket.socketpair()
    place = {"cwd": os.getcwd(), "environ": dict(os.environ), "path": sys.path}  # noqa: PTH109
    with suppress(ConnectionError):  # if the nursery has just died, so has the node, as the line will tell
        with theirs:
            socket.send_fds(warm_up(), [b"\0"], [theirs.fileno(), 2])
        ours.sendall(json.dumps(request | place, default=str).encode() + b"\n")
    return ours


def end_group(node: int) -> None:
    """Kill a node and whatever processes it has started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(node, signal.SIGKILL)


def serve(descriptor: int) -> None:
    """Fork nodes until the launcher is gone, then end those that are too stuck to leave by themselves."""
    import gc

    from airloom.runtimes.child import live, set_title
    from airloom.runtimes.runtime import STOP_GRACE_S

    nodes: set[int] = set()

    def reap(*_: object) -> None:
        with suppress(ChildProcessError):
            while node := os.waitpid(-1, os.WNOHANG)[0]:
                nodes.discard(node)
                end_group(node)

    set_title("nursery")
    gc.freeze()  # a collection would touch, and so copy, every shared page
    signal.signal(signal.SIGCHLD, reap)
    launcher = socket.socket(fileno=descriptor)
    while (request := socket.recv_fds(launcher, 1, 2))[0]:
        if not (descriptors := request[1]):
            from numba.core.registry import cpu_target

            cpu_target.target_context.refresh()
            gc.freeze()
            continue
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        if (node := os.fork()) == 0:
            launcher.close()
            _become(live, *descriptors)
        nodes.add(node)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        for received in descriptors:
            os.close(received)
    give_up = time.monotonic() + STOP_GRACE_S
    while nodes and time.monotonic() < give_up:
        time.sleep(0.01)
    for node in list(nodes):
        end_group(node)
    os._exit(0)


def _become(live: Callable[[socket.socket], None], line: int, stderr: int) -> None:
    os.setpgid(0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
    os.set_inheritable(line, False)
    os.dup2(stderr, 1)  # what users' code prints is log, not result
    os.dup2(stderr, 2)
    os.close(stderr)
    try:
        live(socket.socket(fileno=line))
    finally:
        os._exit(1)
