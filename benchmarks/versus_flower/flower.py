"""The job in each of Flower's modes. This runs in Flower's environment, and in a network of its own."""

import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from airloom_core.arrays import Array
from benchmarks.versus_flower.job import Job

_CORES = len(os.sched_getaffinity(0))
_SERVER = "127.0.0.1", 8080
_ADDRESS = "{}:{}".format(*_SERVER)
_WORKER = {"num_cpus": 1, "num_gpus": 0}
_RAY = {"address": "local", "include_dashboard": False, "num_cpus": _CORES, "log_to_driver": False}
_IN_FLIGHT = 16
"""Requests that the gRPC server keeps open, so that no client process runs dry."""


def _client(job: Job, device: int, turn: Any) -> Any:
    from flwr.client import NumPyClient

    class Device(NumPyClient):
        def fit(self, parameters: Any, config: Any) -> Any:
            with turn:
                weights, size = job.train(parameters[0], device, config["round"])
            return [weights], size, {}

    return Device().to_client()


def _recorder(job: Job) -> Callable[[int, Array], None]:
    """Flower carries on when its clients fail, and such rounds must not be timed."""
    last = b""

    def record(round: int, weights: Array) -> None:
        nonlocal last
        before, last = last, weights.tobytes()
        if last == before:
            raise RuntimeError(f"round {round} left the weights as they were")
        job.record(round, weights)

    return record


def _server_settings(job: Job) -> dict[str, Any]:
    from flwr.common import ndarrays_to_parameters
    from flwr.server import ServerConfig
    from flwr.server.strategy import FedAvg

    record = _recorder(job)
    strategy = FedAvg(
        fraction_evaluate=0,
        fraction_fit=job.per_round / job.devices,
        min_fit_clients=job.per_round,
        min_available_clients=job.devices,
        accept_failures=False,
        initial_parameters=ndarrays_to_parameters([job.initial()]),
        on_fit_config_fn=lambda round: {"round": round},
        evaluate_fn=lambda round, arrays, _: record(round, arrays[0]),
    )
    return {"strategy": strategy, "config": ServerConfig(num_rounds=job.rounds)}


def grpc(job: Job) -> None:
    """`start_server` and `start_client`: a process per core, and in it a thread per device."""
    sys.setswitchinterval(1)  # each thread that waits for the GIL wakes this often, and there are thousands
    for core in range(_CORES):
        if os.fork() == 0:
            _host(job, range(core, job.devices, _CORES))
            os._exit(0)

    from flwr.server import Server, SimpleClientManager, start_server

    settings = _server_settings(job)
    server = Server(client_manager=SimpleClientManager(), strategy=settings["strategy"])
    server.set_max_workers(_IN_FLIGHT)
    start_server(server_address=_ADDRESS, server=server, config=settings["config"])


def _host(job: Job, devices: range) -> None:
    from flwr.client import start_client

    turn = threading.Lock()  # devices that train at once evict each other's shards from the cache
    clients = [_client(job, device, turn) for device in devices]
    while not _server_listens():
        time.sleep(0.02)
    settings = {"server_address": _ADDRESS, "insecure": True}
    threads = [threading.Thread(target=start_client, kwargs=settings | {"client": c}) for c in clients]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _server_listens() -> bool:
    with suppress(ConnectionRefusedError), socket.create_connection(_SERVER):
        return True
    return False


def simulation(job: Job) -> None:
    """`start_simulation`, the older simulation: a Ray actor per core."""
    from flwr.simulation import start_simulation

    start_simulation(
        client_fn=lambda context: _client(job, int(context.node_config["partition-id"]), threading.Lock()),
        num_clients=job.devices,
        client_resources=_WORKER,
        ray_init_args=_RAY,
        **_server_settings(job),
    )


def messages(job: Job) -> None:
    """`run_simulation` with the Message API, the current engine: a Ray actor per core."""
    from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
    from flwr.clientapp import ClientApp
    from flwr.serverapp import ServerApp
    from flwr.serverapp.strategy import FedAvg
    from flwr.simulation import run_simulation

    server, client, record = ServerApp(), ClientApp(), _recorder(job)

    @client.train()
    def train(message: Any, context: Any) -> Any:
        device, round = int(context.node_config["partition-id"]), message.content["config"]["server-round"]
        weights, size = job.train(message.content["arrays"].to_numpy_ndarrays()[0], device, round)
        reply = {"arrays": ArrayRecord([weights]), "metrics": MetricRecord({"num-examples": size})}
        return Message(RecordDict(reply), reply_to=message)

    @server.main()
    def serve(grid: Any, context: Any) -> None:
        FedAvg(
            job.per_round / job.devices, 0, min_train_nodes=job.per_round, min_available_nodes=job.devices
        ).start(
            grid,
            ArrayRecord([job.initial()]),
            job.rounds,
            evaluate_fn=lambda round, arrays: record(round, arrays.to_numpy_ndarrays()[0]),
        )

    run_simulation(
        server, client, job.devices, backend_config={"client_resources": _WORKER, "init_args": _RAY}
    )


MODES = {"simulation": simulation, "grpc": grpc, "messages": messages}
"""In the order of their trial: the first sets the pace, and copes with any number of devices."""


def main(kind: type[Job]) -> None:
    """Call this by import: Ray would copy the functions of a `__main__` module into every request."""
    if [name for _, name in socket.if_nameindex() if name != "lo"]:
        sys.exit("Flower and Ray may reach outside; run this through `make bench`, which cuts them off")
    MODES[sys.argv[1]](kind.from_json(sys.argv[2]))
