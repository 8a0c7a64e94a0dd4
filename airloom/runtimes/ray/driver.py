"""The process that starts or joins Ray for a launcher, and ends with it."""

import logging
import os
import secrets
import shutil
import signal
import socket
import sys
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING

from airloom.runtimes.environment import NODE_DEFAULTS, ONE_THREAD
from airloom.runtimes.ray.lean import leave_out_services
from airloom.runtimes.ray.line import EMBEDDED, Line, answers
from airloom_core.errors import BadInput, RunFailed

if TYPE_CHECKING:
    from airloom.runtimes.ray.cluster import Cluster

_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or workers rebuild the environment under `uv run`
}
_ALONE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback, and do not probe for another address
    "RAY_AUTH_MODE": "token",
    "RAY_USE_TLS": "0",
    "RAY_worker_niceness": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_memory_monitor_refresh_ms": "0",  # other programs' memory is no reason to end a node
}


def _start_embedded(scratch: Path) -> None:
    # Without this file in its home, Ray's usage statistics ask the metadata addresses of clouds.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(NODE_DEFAULTS | os.environ | ONE_THREAD)
    os.environ.update(_ALONE, HOME=str(scratch), RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray

    from airloom.runtimes.local import cores

    leave_out_services("start_monitor", "start_log_monitor")
    ray.init(
        EMBEDDED,
        num_cpus=cores(),
        num_gpus=0,
        object_store_memory=100 << 20,
        include_dashboard=False,
        logging_level=logging.ERROR,
        log_to_driver=False,
        _temp_dir=str(scratch),
    )


def _join(address: str) -> None:
    if "://" in address:
        raise BadInput(
            f"RAY_ADDRESS is {address}; run Airloom on a machine of the cluster, with RAY_ADDRESS=HOST:PORT or auto"
        )
    if address != "auto" and not answers(address):
        raise BadInput(f"no Ray cluster answers at {address}; start it, or unset RAY_ADDRESS")
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:
        raise BadInput(
            f"cannot join the Ray cluster at {address}, which this machine must be part of: {error}"
        ) from None


def _boot(address: str, scratch: Path) -> "Cluster":
    os.environ.update(_QUIET)
    os.chdir(scratch)  # Ray puts this folder first on its workers' import path
    if address == EMBEDDED:
        _start_embedded(scratch)
    else:
        _join(address)
    from airloom.runtimes.ray.cluster import Cluster

    return Cluster(embedded=address == EMBEDDED)


def main(door: socket.socket, address: str, scratch: Path) -> None:
    cluster: Future[Cluster] = Future()
    deserted = threading.Event()
    sessions: list[threading.Thread] = []

    def leave() -> None:
        shutil.rmtree(scratch, ignore_errors=True)
        os.killpg(os.getpid(), signal.SIGKILL)  # the group is this process and the Ray that it started

    def attend(line: Line) -> None:
        cluster.exception()  # Ray may be imported only once `_boot` has set its environment
        from airloom.runtimes.ray.session import serve

        serve(line, cluster.result)

    def admit() -> None:
        while descriptors := socket.recv_fds(door, 1, 1)[1]:
            os.set_inheritable(descriptors[0], False)
            session = threading.Thread(target=attend, args=(Line(socket.socket(fileno=descriptors[0])),))
            sessions[:] = [*filter(threading.Thread.is_alive, sessions), session]
            session.start()
        if not cluster.done():
            leave()
        deserted.set()

    door.set_inheritable(False)
    threading.Thread(target=admit, daemon=True).start()
    try:
        cluster.set_result(_boot(address, scratch))
    except Exception as error:
        cluster.set_exception(
            error if isinstance(error, BadInput) else RunFailed(f"Ray did not start: {error}")
        )
    try:
        deserted.wait()
        for session in sessions:
            session.join(5)
        if ray := sys.modules.get("ray"):
            ray.shutdown()
    finally:
        leave()


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])), sys.argv[2], Path(sys.argv[3]))
