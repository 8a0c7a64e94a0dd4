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
from airloom_core.errors import AirloomError
from airloom_core.learning.catalogue import Shape
from airloom_core.learning.evaluation import answer
from airloom_core.metrics import Registry, SentCounters
from airloom_core.rows import GRANT, Grant
from airloom_core.scenario.learning import USES_GPU
from airloom_core.scenario.schema import Scenario
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.client import Connection
from airloom_core.wire.frames import FrameWriter
from airloom_core.wire.packing import read_rows
from airloom_core.wire.states import read_states, write_states
from airloom_core.wire.tensors import read_tensor, write_arrays, write_tensor
from device_node.flower import FlowerTrainer
from device_node.sampler import Sampler
from device_node.shards import Shards
from device_node.trainer import Trainer


class Host:
    def __init__(self, registry: Registry) -> None:
        self._sent = SentCounters(registry)
        self._carried = Gauge("airloom_host_devices", "Devices that this host carries.", registry=registry)
        self._busy = Counter("airloom_host_busy_seconds", "Wall time spent on orders.", registry=registry)

    def serve(self, ap: Connection) -> None:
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
                    del message  # it would stay while the next arrives
        finally:
            session.leave_relays()


def _join(ap: Connection, scenario: Scenario) -> tuple[Iterator[pb.Downlink], Shape, Shards]:
    """Prove to the AP that this host has its data, and take the share of the devices that it gives."""
    dataset = load(scenario)
    rows = partition(dataset, scenario)
    messages = ap.join(pb.Hello(fingerprint=fingerprint(dataset, rows)))
    devices = next(messages, pb.Downlink()).welcome.devices
    shards = Shards(dataset, rows, devices, scenario.evaluation.split)
    holdings = pb.Holdings()
    write_tensor(holdings.samples, np.array([len(shard) for shard in shards.values()], np.int64))
    if scenario.loop == "centralized":
        counts = [np.bincount(shard.labels, minlength=dataset.outputs) for shard in shards.values()]
        write_tensor(holdings.class_counts, np.array(counts, np.int64).reshape(len(shards), dataset.outputs))
    ap.send(pb.Uplink(holdings=holdings))
    return messages, Shape.of(dataset), shards


class _Session:
    def __init__(
        self, ap: Connection, scenario: Scenario, shape: Shape, shards: Shards, sent: SentCounters
    ) -> None:
        self._sent = sent
        self._ap, self._scenario, self._shape, self._shards = ap, scenario, shape, shards
        self._relays: dict[Connection, Any] = {}
        """Each with its call, as gRPC cancels a call that nothing refers to."""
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
                case "evaluate":
                    self._evaluate(message.evaluate)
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
            self._ap.send(pb.Uplink(error=pb.NodeError(message=f"{self._doing}{cause}", fatal=True)))

    def _reset(self, epoch: int, reset: pb.Reset) -> None:
        self._shards.keep_only(all_devices=reset.any_device, held_out=reset.evaluates)
        self._may_move = reset.any_device
        trainer = FlowerTrainer if self._scenario.flower.client else Trainer
        kind = Sampler if self._scenario.loop == "centralized" else trainer
        self._devices = kind(self._scenario, self._shape, self._shards)
        if isinstance(self._devices, Trainer) and USES_GPU.holds(self._scenario):
            self._devices.use_gpu(self._ap.caller.name)
        elif isinstance(self._devices, Trainer) and not reset.any_device:
            # Work that moves between hosts is too heavy to gain from groups.
            self._devices.train_in_groups()
        self._routes = [FrameWriter(self._ap, epoch, self._sent)]
        self.leave_relays()
        for address in filter(None, [reset.relay_address, *reset.other_relays]):
            self._routes.append(FrameWriter(self._join_relay(address, epoch), epoch, self._sent))

    def _join_relay(self, address: str, epoch: int) -> Connection:
        relay = Connection(address, self._ap.caller)

        def lost(call: Any) -> None:
            if relay in self._relays:
                error = pb.NodeError(message=f"lost the relay at {address}: {call.details()}")
                self._ap.send(pb.Uplink(epoch=epoch, error=error))

        self._relays[relay] = call = relay.open()
        call.add_done_callback(lost)
        return relay

    def leave_relays(self) -> None:
        relays = self._relays
        self._relays = {}
        for relay in relays:
            relay.close()

    def _evaluate(self, request: pb.Evaluate) -> None:
        self._doing = "in evaluation\n"
        weights = read_tensor(request.weights)
        if isinstance(self._devices, FlowerTrainer):
            arrays = self._devices.evaluate(weights, request.round)
        else:
            assert isinstance(self._devices, Trainer) and self._shards.held_out is not None
            model = self._devices.model
            slabs = range(request.first_slab, request.end_slab)
            arrays = answer(
                model, weights, self._shards.held_out, slabs, with_scores=request.with_scores
            )._asdict()
        message = pb.Uplink()
        write_arrays(message.evaluated.arrays, arrays)
        self._ap.send(message)

    def _obey(self, orders: pb.Orders) -> None:
        for device in orders.unheard:
            self._devices.take_back(device)
        if orders.HasField("task"):
            self._devices.begin(orders.task)
        grants = list(map(Grant._make, read_rows(orders.grant_rows, GRANT).tolist()))
        if grants and isinstance(self._devices, Trainer):
            self._devices.expect(grants)
        for grant in grants:
            self._doing = f"on device {grant.device}\n"
            report, payload = self._devices.answer(grant)
            if self._may_move:
                report = report._replace(stateless=not self._devices.states.get(grant.device))
            self._routes[grant.station].add(report, payload)
            del payload  # it would stay while its frame is serialised and the next device trains
            self._routes[grant.station].flush_if_full()
        for route in self._routes:
            route.flush()
