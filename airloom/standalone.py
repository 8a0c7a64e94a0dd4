"""One node in this process, with nobody to launch it."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from airloom.loading import load, name_of
from airloom.report.page import leave_report
from airloom.result import Result
from airloom.running import Options, announce, finish, idle_lines, prepare, watching
from airloom.runtimes.node import run_node
from airloom.runtimes.runtime import STOP_GRACE_S, Event, NodeSpec, raise_if_failed
from airloom_core.errors import BadInput, Infeasible, RunFailed
from airloom_core.formats.checkpoint import check_scenario
from airloom_core.formats.folder import RunFolder
from airloom_core.scenario.files import result_keys
from airloom_core.scenario.schema import Scenario
from airloom_core.wire.credentials import Credentials, is_loopback, split_address
from ap_server.checks import check


@dataclass(frozen=True)
class Place:
    credentials: Path
    metrics_host: str
    bind: str = "127.0.0.1:0"
    advertise: str | None = None
    run: str = ""
    """What a host or relay calls the run in its metrics."""


def serve_ap(
    name: str | None, changes: Mapping[str, Any], out: Path | None, resume: bool, place: Place, how: Options
) -> Result:
    split_address(place.bind)
    loaded = load(name, changes)
    scenario = loaded.scenario
    if not place.credentials.exists():
        Credentials.with_tls().save(place.credentials)
    credentials = Credentials.load(place.credentials, serving=True)
    with watching(how, host=place.metrics_host, credentials=credentials) as watch:
        resuming = resume and out is not None and (out / "scenario.toml").exists()
        folder = (
            RunFolder(out.resolve())
            if resuming and out
            else prepare(scenario, out, name_of(name, scenario), loaded.changed)
        )
        check_scenario(folder)
        if resuming and not _is_same(folder.scenario(), check(scenario)):
            raise BadInput(f"{folder.path} holds a run of another scenario; choose another --out")
        announce(watch, folder.scenario(), idle_lines(loaded))
        spec = NodeSpec(
            "ap",
            "ap",
            credentials,
            bind=place.bind,
            advertise=place.advertise,
            folder=str(folder.path),
            hosts=how.hosts or 1,
            realtime=how.realtime,
        )
        try:
            if not folder.is_completed():
                _serve(spec, how, watch)
        except (BadInput, Infeasible):
            if not resuming:
                folder.discard_if_unplayed()
            raise
        except (KeyboardInterrupt, RunFailed):
            if how.report:
                leave_report(folder.path)
            raise
        return finish(folder, how)


def _is_same(stored: Scenario, wanted: Scenario) -> bool:
    """A run of format 1 did not record which keys were unset, so there any value matches an unset key."""
    then, now = result_keys(stored), result_keys(wanted)
    return all(then[key] == now[key] or (key in wanted.derived and not stored.derived) for key in now)


def join(role: str, name: str | None, ap_address: str, place: Place, wait_s: float, how: Options) -> None:
    """Be a device host or the relay. The credentials may appear later, as the AP makes them when it starts."""
    split_address(ap_address)
    give_up = time.monotonic() + wait_s
    if not place.credentials.exists():
        print(f"waiting up to {wait_s:g} s for the credentials in {place.credentials}", file=sys.stderr)
    while not place.credentials.exists() and time.monotonic() < give_up:
        time.sleep(0.1)
    serving = role == "relay" or not is_loopback(f"{place.metrics_host}:0")
    credentials = Credentials.load(place.credentials, serving=serving)
    name = name or f"{role}@{socket.gethostname()}"
    with watching(how, host=place.metrics_host, credentials=credentials) as watch:
        spec = NodeSpec(role, name, credentials, ap_address, place.bind, place.advertise, wait_s, place.run)
        _serve(spec, how, watch)


def _serve(spec: NodeSpec, how: Options, watch: Callable[[Event], None]) -> None:
    stop = threading.Event()

    def on_signal(*_: object) -> None:
        stop.set()
        last_resort = threading.Timer(STOP_GRACE_S, os._exit, [RunFailed.exit_status])
        last_resort.daemon = True
        last_resort.start()

    def emit(kind: str, **fields: Any) -> None:
        if kind == "listening":
            kind = "note"
            fields = {"text": f"{spec.name} is at {fields['address']}"}
        watch({"kind": kind, "node": spec.name, **fields})

    previous = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    ending = run_node(replace(spec, metrics=how.metrics_port is not None), emit, stop)
    for number, handler in previous.items():
        signal.signal(number, handler)
    if stop.is_set():
        raise KeyboardInterrupt
    raise_if_failed(ending)
