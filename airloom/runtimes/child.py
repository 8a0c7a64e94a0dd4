"""The life of a local node, from its fork to its exit."""

import json
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from airloom.runtimes.node import run_node
from airloom.runtimes.runtime import STOP_GRACE_S, NodeSpec
from airloom_core.scenario.schema import Scenario
from airloom_core.wire.credentials import Credentials

Scenario()  # build the validators once, before the forks


def live(line: socket.socket) -> None:
    reader, writing, stop = line.makefile("rb"), threading.Lock(), threading.Event()
    request = json.loads(reader.readline())
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["environ"])
    sys.path[:] = request["path"]
    spec = NodeSpec(**request["spec"] | {"credentials": Credentials(**request["spec"]["credentials"])})

    def emit(kind: str, **fields: Any) -> None:
        with writing, suppress(OSError):  # the launcher may be gone
            line.sendall(json.dumps({"kind": kind, **fields}).encode() + b"\n")

    def leave(status: int) -> None:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)

    def follow_launcher() -> None:
        with suppress(OSError):
            reader.read()
        stop.set()
        time.sleep(STOP_GRACE_S if spec.role == "ap" else 0)
        leave(1)

    threading.Thread(target=follow_launcher, daemon=True).start()
    emit("started", pid=os.getpid())
    ending = run_node(spec, emit, stop)
    emit("exit", **ending)
    leave(ending["status"])
