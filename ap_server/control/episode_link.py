"""The connection between the AP and an `airloom.Episode`: observations go one way, and orders come back.

The AP always runs on its launcher's machine, so this is a Unix socket in a private folder. The user's process then
needs no gRPC, which would not survive the forks of a vector environment. Messages hold arrays, and no pickle.
"""

import json
import socket
import threading
from collections.abc import Mapping
from dataclasses import fields
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.tensors import read_arrays, write_arrays
from ap_server.control.observation import LOOKED_UP, Observation
from ap_server.engine.exchange import Interrupted
from ap_server.engine.meter import Outcome
from ap_server.engine.orders import Orders

_POLL_S = 0.1
_SEEN = [field.name for field in fields(Observation) if field.name not in ("last", "_look_up")]
_OUTCOME = [field.name for field in fields(Outcome)]


def _pack(values: Mapping[str, Any]) -> bytes:
    message = pb.States.Device()
    write_arrays(message.arrays, {name: value for name, value in values.items() if value is not None})
    return message.SerializeToString()


def _unpack(data: bytes) -> dict[str, Any]:
    arrays = read_arrays(pb.States.Device.FromString(data).arrays)
    return {name: array if array.ndim else array.item() for name, array in arrays.items()}


def pack_orders(orders: Orders) -> bytes:
    return _pack(vars(orders) | {"log": np.frombuffer(json.dumps(orders.log).encode(), np.uint8)})


class RemotePolicy:
    """The AP's end. It is the run's `control.policy`."""

    remembers = ()

    def __init__(self, path: str, stop: threading.Event) -> None:
        with socket.socket(socket.AF_UNIX) as connecting:
            connecting.connect(path)
            self._connection = Connection(connecting.detach())
        self._stop = stop
        self._sent: dict[str, Any] = {}

    def __call__(self, seen: Observation) -> Orders:
        try:
            self.show(seen, done=False)
            while not self._connection.poll(_POLL_S):
                if self._stop.is_set():
                    raise Interrupted
            values = _unpack(self._connection.recv_bytes())
        except (EOFError, ConnectionError):
            raise Interrupted from None
        return Orders(**values | {"log": json.loads(values["log"].tobytes())})

    def show(self, seen: Observation, *, done: bool) -> None:
        """Send what has changed since the last observation."""
        values = {name: getattr(seen, name) for name in (*_SEEN, *LOOKED_UP)} | {"done": done}
        changed = {name: value for name, value in values.items() if self._sent.get(name) is not value}
        last = {f"last.{name}": getattr(seen.last, name) for name in _OUTCOME} if seen.last else {}
        self._sent = values
        self._connection.send_bytes(_pack(changed | last))


class ObservationReader:
    """The episode's end."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}

    def read(self, data: bytes) -> tuple[Observation, bool]:
        """The observation, and whether it comes after the last round."""
        changed = _unpack(data)
        last = (
            Outcome(**{name: changed[f"last.{name}"] for name in _OUTCOME})
            if "last.round" in changed
            else None
        )
        self._values = values = self._values | changed
        look_up = {name: lambda _, name=name: values[name] for name in LOOKED_UP}
        seen = Observation(**{name: values[name] for name in _SEEN}, last=last, _look_up=look_up)
        return seen, values["done"]
