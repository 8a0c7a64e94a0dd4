"""The fork server: a process that starts child processes for one launcher, and leaves none behind.

It imports the node code once, so forked nodes start in milliseconds and share the memory of their libraries. The
launcher's own process is never forked, as it may hold threads, gRPC or a notebook.
"""

import gc
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from airloom.runtimes import child

# A request is one byte. FORK and SPAWN carry the child's connection and standard error, and are acknowledged.
LOAD_NODES, LOAD_NUMBA, LOAD_ACCOUNTANT, LOAD_PYTORCH, FORK, SPAWN = b"n", b"j", b"p", b"t", b"f", b"s"


def python_command(module: str, descriptor: int) -> list[str]:
    """The command that calls a module's `main` in a new interpreter."""
    return [sys.executable, "-P", "-c", f"from {module} import main; main({descriptor})"]


def main(descriptor: int) -> NoReturn:
    """Serve until the launcher is gone, then end the children that are too stuck to leave by themselves."""
    children: set[int] = set()

    def reap(*_: object) -> None:
        for pid in list(children):
            with suppress(ChildProcessError):
                if os.waitpid(pid, os.WNOHANG)[0]:
                    children.discard(pid)
                    child.kill_group(pid)

    child.set_title("forkserver")
    signal.signal(signal.SIGCHLD, reap)
    launcher = socket.socket(fileno=descriptor)
    with suppress(ConnectionError):
        while (received := socket.recv_fds(launcher, 1, 2))[0]:
            request, descriptors = received[:2]
            if request not in (FORK, SPAWN):
                _load(request)
                continue
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
            if (pid := os.fork()) == 0:
                launcher.close()
                _become_child(request, *descriptors)
            children.add(pid)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
            for each in descriptors:
                os.close(each)
            launcher.sendall(request)
    give_up = time.monotonic() + child.LONGEST_GRACE_S
    while children and time.monotonic() < give_up:
        time.sleep(0.01)
    for pid in list(children):
        child.kill_group(pid)
    os._exit(0)


def _load(request: bytes) -> None:
    if request == LOAD_NODES:
        import_module("airloom.runtimes.node").preload()
    elif request == LOAD_ACCOUNTANT:
        import_module("dp_accounting")
    elif request == LOAD_PYTORCH:  # nothing may be computed here: its threads and CUDA do not survive a fork
        with suppress(Exception):  # the child that needs it says what is wrong
            import_module("torch")
    else:
        import_module("numba.core.registry").cpu_target.target_context.refresh()
    import_module("threadpoolctl").threadpool_info()  # it remembers the libraries that it has looked at
    gc.freeze()  # a collection would touch, and so copy, every shared page


def _become_child(request: bytes, connection: int, stderr: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])
        os.dup2(stderr, 1)  # what users' code prints is log, not result
        os.dup2(stderr, 2)
        os.close(stderr)
        if request == SPAWN:
            os.set_inheritable(connection, True)
            os.execv(sys.executable, python_command(child.__name__, connection))
        child.main(connection)
    finally:
        os._exit(1)
