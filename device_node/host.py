"""A host's side of the conversation with the AP and the relay."""

import time
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np
from prometheus_client import Counter, Gauge

from airloom_core import own_code
from airloom_core.datasets.loading import load
from airloom_core.datasets.partition import fingerprint, partition
from airloom_core.datasets.samples import Samples
from airloom_core.errors import AirloomError
from airloom_core.learning.catalogue import Shape
from airloom_core.metrics import Registry, Sent
from airloom_core.scenario.schema import Scenario
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.client import Connection
from airloom_core.wire.frames import FrameWriter
from airloom_core.wire.states import read_states, write_states
from device_node.sampler import Sampler
from device_node.trainer import Trainer


class Host:
    def __init__(self, registry: Registry) -> None:
        self._sent = Sent(registry)
        self._carried = Gauge("airloom_host_devices", "Devices that this host carries.", registry=registry)
        self._busy = Counter("airloom_host_busy_seconds", "Wall time spent on orders.", registry=registry)

    def attend(self, ap: Connection) -> None:
        """Carry devices for the AP until it finishes the run or the connection breaks."""
        scenario = ap.describe()
        messages, shape, shards = _join(ap, scenario)
        self._carried.set(len(shards))
        session = _Session(ap, scenario, shape, shards, self._sent)
        try:
            with own_code.importing(scenario), np.errstate(all="ignore"):  # the AP judges what is not finite
                for message in messages:
                    began = time.perf_counter()
                    session.handle(message)
                    self._busy.inc(time.perf_counter() - began)
        finally:
            session.leave_relay()


def _join(ap: Connection, scenario: Scenario) -> tuple[Iterator[pb.Downlink], Shape, dict[int, Samples]]:
    """Prove to the AP that this host has its data, and keep only the share of the devices it gives."""
    dataset = load(scenario)
    rows = partition(dataset, scenario)
    messages = ap.join(pb.Hello(fingerprint=fingerprint(dataset, rows)))
    devices = next(messages, pb.Downlink()).welcome.devices
    shards = {device: dataset.train.take(rows[device]) for device in devices}
    for shard in shards.values():
        shard.stored.flags.writeable = shard.labels.flags.writeable = False
    return messages, Shape.of(dataset), shards


class _Session:
    def __init__(
        self, ap: Connection, scenario: Scenario, shape: Shape, shards: dict[int, Samples], sent: Sent
    ) -> None:
        self._sent = sent
        self._ap, self._scenario, self._shape, self._shards = ap, scenario, shape, shards
        self._relay: Connection | None = None
        self._failed = False

    def handle(self, message: pb.Downlink) -> None:
        """Act on a message. An error goes to the AP, which ends the run with it."""
        if self._failed:
            return
        self._doing = ""
        try:
            match message.WhichOneof("body"):
                case "orders":
                    self._obey(message.orders)
                case "reset":
                    self._reset(message.epoch, message.reset)
                case "states":
                    self._devices.states.update(read_states(message.states))
                case "save_states":
                    for states in write_states(self._devices.states):
                        self._ap.send(pb.Uplink(states=states))
        except Exception as error:
            self._failed = True
            cause = str(error) if isinstance(error, AirloomError) else traceback.format_exc()
            self._ap.send(pb.Uplink(trouble=pb.Trouble(message=f"{self._doing}{cause}", fatal=True)))

    def _reset(self, epoch: int, reset: pb.Reset) -> None:
        kind = Sampler if self._scenario.loop == "centralized" else Trainer
        self._devices = kind(self._scenario, self._shape, self._shards)
        self._routes = [FrameWriter(self._ap, epoch, self._sent)]
        self.leave_relay()
        if not reset.relay_address:
            return
        self._relay = relay = Connection(reset.relay_address, self._ap.identity)
        self._routes.append(FrameWriter(relay, epoch, self._sent))

        def lost(call: Any) -> None:
            if self._relay is relay:
                trouble = pb.Trouble(message=f"lost the relay at {reset.relay_address}: {call.details()}")
                self._ap.send(pb.Uplink(epoch=epoch, trouble=trouble))

        self._relay_call = relay.open()  # gRPC cancels a call that nothing refers to
        self._relay_call.add_done_callback(lost)

    def leave_relay(self) -> None:
        relay, self._relay = self._relay, None
        if relay:
            relay.close()

    def _obey(self, orders: pb.Orders) -> None:
        for device in orders.unheard:
            self._devices.take_back(device)
        if orders.HasField("task"):
            self._devices.begin(orders.task)
        for grant in orders.grants:
            self._doing = f"on device {grant.device}\n"
            self._routes[grant.via_uav].add(grant, *self._devices.answer(grant))
        for route in self._routes:
            route.flush()
