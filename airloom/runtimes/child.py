"""The life of a local node, from its fork to its exit."""

import json
import os
import resource
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from airloom.runtimes.node import run_node
from airloom.runtimes.nursery import NO_GRPC_FORKS, NODE_DEFAULTS, end_group
from airloom.runtimes.runtime import STOP_GRACE_S, NodeSpec
from airloom_core.scenario.schema import Scenario
from airloom_core.wire.credentials import Credentials

Scenario()  # build the validators once, before the forks


def set_title(name: str) -> None:
    """Have `top` and `ps -e` tell the forks apart."""
    with suppress(OSError):
        Path("/proc/self/comm").write_text(f"loom-{name}")


def live(line: socket.socket) -> None:
    reader, writing, stop = line.makefile("rb"), threading.Lock(), threading.Event()
    request = json.loads(reader.readline())
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(NODE_DEFAULTS | request["environ"] | NO_GRPC_FORKS)
    sys.path[:] = request["path"]
    spec = NodeSpec(**request["spec"] | {"credentials": Credentials(**request["spec"]["credentials"])})

    set_title(spec.name)

    def emit(kind: str, **fields: Any) -> None:
        with writing, suppress(OSError):  # the launcher may be gone
            line.sendall(json.dumps({"kind": kind, **fields}).encode() + b"\n")

    def leave() -> None:
        with suppress(OSError):
            sys.stdout.flush()
        end_group(os.getpid())

    def follow_launcher() -> None:
        with suppress(OSError):
            reader.read()
        stop.set()
        time.sleep(STOP_GRACE_S if spec.role == "ap" else 0)
        leave()

    threading.Thread(target=follow_launcher, daemon=True).start()
    emit("started", pid=os.getpid())
    ending = run_node(spec, emit, stop)
    used = resource.getrusage(resource.RUSAGE_SELF)
    peak_bytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    emit("exit", **ending, cpu_s=used.ru_utime + used.ru_stime, peak_bytes=peak_bytes)
    leave()
