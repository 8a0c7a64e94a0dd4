"""Running one node in this process: the same code under every runtime."""

import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from prometheus_client import CollectorRegistry
from threadpoolctl import threadpool_limits

from airloom.runtimes import child
from airloom.runtimes.environment import ONE_THREAD
from airloom.runtimes.opened_files import report_opened_files
from airloom.runtimes.runtime import Event, NodeSpec
from airloom_core.errors import AirloomError
from airloom_core.events import Emit
from airloom_core.formats.folder import RunFolder
from airloom_core.formats.summary import versions
from airloom_core.metrics import Registry, snapshot
from airloom_core.scenario.schema import Scenario
from airloom_core.user_calls import naming_slow_calls
from airloom_core.wire.client import Caller, stay_joined
from airloom_core.wire.credentials import Credentials
from ap_server.server import ApOptions, run_ap
from device_node.host import Host
from uav_relay.relay import RelayNode

_METRICS_EVERY_S = 0.5
_IMPORTED_ON_FIRST_USE = (
    "encodings.idna",
    "encodings.utf_8_sig",
    "grpc._channel",
    "grpc._server",
    "numpy.ma",
)


def preload() -> None:
    """Do what every node would do when it starts. The fork server calls this, so that it is done once for all."""
    for module in _IMPORTED_ON_FIRST_USE:
        import_module(module)
    Scenario()  # this builds the validators
    versions()


def run_node(spec: NodeSpec, emit: Emit, stop: threading.Event) -> Event:
    """Run until the node's work is over or `stop` is set, and give the fields of its `exit` event."""
    _use_one_thread()
    report_opened_files(emit)
    return _run(spec, emit, stop)


def _use_one_thread() -> None:
    os.environ.update(ONE_THREAD)  # for libraries that are not loaded yet
    threadpool_limits(1)


def _let_threads_finish() -> None:
    """On Linux, a thread that wakes no longer interrupts the one that woke it, which still holds the GIL.

    The process keeps its share of the processor, and threads that start later inherit this.
    """
    if sys.platform == "linux":
        with suppress(OSError):  # a sandbox may forbid it
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _run(spec: NodeSpec, emit: Emit, stop: threading.Event) -> Event:
    try:
        with naming_slow_calls(emit), _reporting(spec, emit) if spec.metrics else nullcontext() as registry:
            _serve_role(spec, emit, stop, registry)
    except AirloomError as error:
        return {"status": error.exit_status, "message": str(error)}
    except Exception:
        return {"status": 1, "message": f"{spec.name} failed\n{traceback.format_exc().rstrip()}"}
    return {"status": 0}


def run_node_from_fields(fields: dict[str, Any], emit: Emit, stop: threading.Event) -> Event:
    """`run_node` for a `NodeSpec` that came as JSON."""
    return run_node(_spec_of(fields), emit, stop)


def run_nodes_in_turn(_: None, emit: Emit, stop: threading.Event) -> Event:
    """Run each node whose fields the launcher sends, and emit its `ended`. Any further message stops that node."""
    _use_one_thread()
    waiting: SimpleQueue[tuple[NodeSpec, threading.Event] | None] = SimpleQueue()

    def follow_launcher() -> None:
        stop_node = threading.Event()
        for fields in iter(child.messages.get, None):
            stop_node.set()
            if fields:
                waiting.put((_spec_of(fields), stop_node := threading.Event()))
        stop_node.set()
        waiting.put(None)

    threading.Thread(target=follow_launcher, daemon=True).start()
    for spec, stop_node in iter(waiting.get, None):
        emit("ended", **_run(spec, emit, stop_node))
    return {"status": 0}


def _spec_of(fields: dict[str, Any]) -> NodeSpec:
    return replace(NodeSpec(**fields), credentials=Credentials(**fields["credentials"]))


def _serve_role(spec: NodeSpec, emit: Emit, stop: threading.Event, registry: Registry) -> None:
    caller = Caller(spec.name, spec.credentials, paths=spec.paths)
    if spec.role == "ap":
        _let_threads_finish()
        options = ApOptions(spec.bind, spec.advertise, spec.hosts, spec.realtime, registry, spec.episode)
        run_ap(RunFolder(Path(spec.folder)), options, spec.credentials, emit, stop)
    elif spec.role == "relay":
        relay = RelayNode(spec.bind, spec.advertise, emit, registry)
        stay_joined(spec.ap_address, caller, spec.wait_s, stop, relay.serve)
    else:
        stay_joined(spec.ap_address, caller, spec.wait_s, stop, Host(registry).serve)


@contextmanager
def _reporting(spec: NodeSpec, emit: Emit) -> Iterator[CollectorRegistry]:
    """A registry whose values are sent now and then, however busy the node is, and once more at the end."""
    registry = CollectorRegistry()
    over = threading.Event()

    def report() -> None:
        last = False
        while not last:
            last = over.wait(_METRICS_EVERY_S)
            emit("metrics", role=spec.role, run=Path(spec.folder).name, families=snapshot(registry))

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield registry
    finally:
        over.set()
        reporter.join()
