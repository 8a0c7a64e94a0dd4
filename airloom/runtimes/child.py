"""The life of a child of the fork server. It calls one function, and sends that function's events as lines of JSON."""

import json
import os
import pkgutil
import resource
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

LONGEST_GRACE_S = 5.0
"""How long any child may outlive its launcher."""

messages: SimpleQueue[Any] = SimpleQueue()
"""What the launcher sends after its request, and then None when it closes its end."""


def set_title(name: str) -> None:
    """Have `top` and `ps -e` tell the processes apart."""
    with suppress(OSError):
        Path("/proc/self/comm").write_text(f"loom-{name}")


def kill_group(pid: int) -> None:
    """Kill a child and whatever processes it has started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def main(descriptor: int) -> None:
    """Do what the first line on the connection asks. When the launcher closes its end, stop."""
    os.set_inheritable(descriptor, False)
    connection = socket.socket(fileno=descriptor)
    reader = connection.makefile("rb")
    writing = threading.Lock()
    stop = threading.Event()
    if not (line := reader.readline()).endswith(b"\n"):
        return
    request = json.loads(line)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["environ"])
    sys.path[:] = request["path"]
    set_title(request["name"])

    def emit(kind: str, **fields: Any) -> None:
        with writing, suppress(OSError):  # the launcher may be gone
            connection.sendall(json.dumps({"kind": kind, **fields}).encode() + b"\n")

    def leave() -> None:
        with suppress(OSError):
            sys.stdout.flush()
        kill_group(os.getpid())

    def follow_launcher() -> None:
        with suppress(OSError, ValueError):
            for line in reader:
                messages.put(json.loads(line))
        messages.put(None)
        stop.set()
        time.sleep(request["grace_s"])
        leave()

    threading.Thread(target=follow_launcher, daemon=True).start()
    emit("started", pid=os.getpid())
    ending = pkgutil.resolve_name(request["function"])(request["argument"], emit, stop)
    used = resource.getrusage(resource.RUSAGE_SELF)
    peak_bytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    emit("exit", **ending, cpu_s=used.ru_utime + used.ru_stime, peak_bytes=peak_bytes)
    leave()
