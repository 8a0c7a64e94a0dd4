"""The process that starts or joins Ray for a launcher. It is a child of the fork server, like a local node.

Starting Ray changes the environment, the process group and the signal handlers, and losing the cluster ends the
process. None of that may happen to a user's program or notebook.
"""

import logging
import os
import secrets
import shutil
import threading
from contextlib import suppress
from importlib.util import find_spec
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any

from airloom.runtimes.local import cores
from airloom.runtimes.ray.connection import EMBEDDED, answers
from airloom.runtimes.runtime import Event
from airloom_core.errors import AirloomError, BadInput
from airloom_core.events import Emit

_EMBEDDED_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback, and do not probe for another address
    "RAY_AUTH_MODE": "token",
    "RAY_USE_TLS": "0",
    "RAY_enable_metrics_collection": "0",
    "AUTOSCALER_METRIC_PORT": "-1",  # Ray goes on without a metrics server whose port is impossible
    "DASHBOARD_METRIC_PORT": "-1",
    "RAY_worker_niceness": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_memory_monitor_refresh_ms": "0",  # other programs' memory is no reason to end a node
}


def _start_ray(address: str, folder: str) -> None:
    if not find_spec("ray"):
        raise BadInput(
            "runtime: Ray is not installed, as it has no wheel for this Python or machine; use local"
        )
    if "://" in address:
        raise BadInput(f"RAY_ADDRESS is {address}; run Airloom on a machine of the cluster, or as a Ray job")
    if address not in (EMBEDDED, "auto") and not answers(address):
        raise BadInput(f"no Ray cluster answers at {address}; start it, or unset RAY_ADDRESS")
    os.chdir(folder)  # Ray puts this folder first on its workers' import path
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0")
    options: dict[str, Any] = {}
    if address == EMBEDDED:
        # Without this file in its home, Ray asks the metadata addresses of clouds, even with statistics off.
        Path("ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(
            _EMBEDDED_SETTINGS, HOME=folder, RAY_TMPDIR=folder, RAY_AUTH_TOKEN=secrets.token_hex(32)
        )
        options = {
            "num_cpus": cores(),
            "num_gpus": 0,
            "object_store_memory": 100 << 20,
            "include_dashboard": False,
        }
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    except Exception as error:
        what = (
            "start Ray"
            if options
            else f"join the Ray cluster at {address}, which this machine must be part of"
        )
        raise BadInput(f"cannot {what}: {error}") from None


def serve(argument: tuple[str, str], emit: Emit, stop: threading.Event) -> Event:
    """Answer the launcher's calls until it ends. Runs that are still going may then write their summaries."""
    address, folder = argument
    try:
        _start_ray(address, folder)
    except BadInput as error:
        return {"status": error.exit_status, "message": str(error)}
    import ray

    from airloom.runtimes.ray import session

    def answer(connection: "Connection[Any, Any]") -> None:
        with connection, suppress(OSError, EOFError):
            try:
                reply = (
                    "result",
                    session.call(*connection.recv(), on_event=lambda it: connection.send(("event", it))),
                )
            except AirloomError as error:
                reply = "error", error
            connection.send(reply)

    def accept(listener: Listener) -> None:
        while True:
            threading.Thread(target=answer, args=[listener.accept()], daemon=True).start()

    threading.Thread(target=accept, args=[Listener(f"{folder}/socket", backlog=128)], daemon=True).start()
    emit("ready", embedded=address == EMBEDDED)
    stop.wait()
    session.stop_all()
    ray.shutdown()
    shutil.rmtree(folder, ignore_errors=True)
    return {"status": 0}
