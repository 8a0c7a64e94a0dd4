"""Who has joined the AP: a seat for each host, external device and relay."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from queue import SimpleQueue

import grpc
import numpy as np

from airloom_core.arrays import IntArray
from airloom_core.scenario.schema import Scenario
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.chunks import Throttle
from airloom_core.wire.server import Incoming, Peer, Refusal
from airloom_core.wire.tensors import Malformed, read_tensor

Inbox = SimpleQueue[tuple[Peer | None, Incoming | str]]
"""What a peer sent, or why it is gone. An entry without a peer only wakes the reader."""

_MAX_NAME = 100


@dataclass
class Seat:
    name: str
    role: str
    devices: range
    peer: Peer | None = None
    samples: IntArray | None = None
    """How many each of its devices holds, once it has said."""
    class_counts: IntArray | None = None
    address: str = ""
    """Where the relay listens."""

    @property
    def taken(self) -> bool:
        return self.peer is not None and not self.peer.gone.is_set()

    @property
    def ready(self) -> bool:
        return self.taken and (self.samples is not None or not self.devices)


def relay_names(scenario: Scenario) -> list[str]:
    return [f"relay-{n}" if n else "relay" for n in range(scenario.uav_count)]


def _check_protocol(version: int) -> None:
    if version != pb.PROTOCOL_VERSION:
        reason = f"it speaks protocol version {version}, and the AP speaks {pb.PROTOCOL_VERSION}"
        raise Refusal(grpc.StatusCode.FAILED_PRECONDITION, reason)


class Roster:
    """Seats peers as they dial in, and passes what they send to `inbox`."""

    def __init__(self, scenario: Scenario, hosts: int) -> None:
        count = scenario.devices.count
        own = count - scenario.devices.external
        hosts = min(hosts, own)
        self.seats = [Seat(f"host-{n}", "fingerprint", range(n, own, hosts)) for n in range(hosts)]
        self.seats += [Seat(f"device-{n}", "external", range(n, n + 1)) for n in range(own, count)]
        self.relays = [Seat(name, "relay_address", range(0)) for name in relay_names(scenario)]
        """The relays, in the order of their stations. They are the last seats."""
        self.seats += self.relays
        self.inbox: Inbox = SimpleQueue()
        self._description = pb.Description(scenario_json=scenario.model_dump_json())
        self._lock = threading.Lock()
        self._opened = threading.Event()
        self._fingerprint = ""
        self._finished = False

    def open(self, fingerprint: str) -> None:
        """Start seating. Hosts load their data while the AP loads its own, and wait here."""
        self._fingerprint = fingerprint
        self._opened.set()

    def samples(self) -> IntArray:
        """D_k, as the nodes have said it."""
        return self._by_device([seat.samples for seat in self.seats])

    def class_counts(self) -> IntArray:
        """(devices, classes), in the centralized loop."""
        return self._by_device([seat.class_counts for seat in self.seats])

    def _by_device(self, by_seat: list[IntArray | None]) -> IntArray:
        values = np.concatenate([each for each in by_seat if each is not None])
        devices = np.concatenate([np.array(seat.devices, np.int64) for seat in self.seats])
        return values[devices.argsort()]

    def finish(self) -> None:
        with self._lock:
            self._finished = True
            self._opened.set()
            for seat in self.seats:
                if seat.peer:
                    _dismiss(seat.peer)

    def describe(self, request: pb.DescribeRequest) -> pb.Description:
        _check_protocol(request.protocol)
        return self._description

    def listen(self, peer: Peer, incoming: Iterator[Incoming]) -> None:
        first = next(incoming, None)
        if not isinstance(first, pb.Uplink) or not first.HasField("hello"):
            raise Refusal(grpc.StatusCode.FAILED_PRECONDITION, "a session starts with Hello")
        _check_protocol(first.hello.protocol)
        self._opened.wait()
        if not (seat := self._seat(peer, first.hello)):
            return
        cause = "it died or was cut off"
        throttle = Throttle(self.inbox)
        try:
            for item in incoming:
                if isinstance(item, pb.Uplink) and item.HasField("states"):
                    throttle.wait()
                if isinstance(item, pb.Uplink) and item.HasField("holdings") and seat.role == "fingerprint":
                    _note_holdings(seat, item.holdings)
                    self.inbox.put((None, "joined"))
                else:
                    self.inbox.put((peer, item))
                del item  # it would stay until the next
        except Exception as error:
            cause = cause if isinstance(error, grpc.RpcError) else str(error)
            raise
        finally:
            peer.gone.set()
            self.inbox.put((peer, cause))

    def _seat(self, peer: Peer, hello: pb.Hello) -> Seat | None:
        with self._lock:
            if self._finished or (hello.HasField("relay_address") and not self.relays):
                _dismiss(peer)
                return None
            seats = self._seats_for(hello)
            # A node may be back before its last stream is known to be dead.
            own = [seat for seat in seats if seat.peer and seat.peer.session == peer.session]
            free = sorted(
                (seat for seat in seats if not seat.taken), key=lambda seat: seat.name != hello.name
            )
            if not own and not free:
                raise Refusal(
                    grpc.StatusCode.RESOURCE_EXHAUSTED, "the AP has all the nodes it was told to expect"
                )
            seat = (own or free)[0]
            if seat.peer:
                seat.peer.outbox.close()
            peer.outbox.send(pb.Downlink(welcome=pb.Welcome(devices=seat.devices)))
            seat.name = "".join(filter(str.isprintable, hello.name[:_MAX_NAME])) or seat.name
            if hello.HasField("external"):
                seat.samples = np.array([hello.external.samples])
            seat.address = hello.relay_address
            seat.peer = peer
        self.inbox.put((None, "joined"))
        return seat

    def _seats_for(self, hello: pb.Hello) -> list[Seat]:
        role = hello.WhichOneof("role")
        seats = [seat for seat in self.seats if seat.role == role]
        reason = "its Hello has no role"
        if role == "fingerprint" and hello.fingerprint != self._fingerprint:
            seats = []
            reason = "its data is not the AP's; give both the same files and library versions"
        elif role == "external":
            device, samples = hello.external.device, hello.external.samples
            seats = [seat for seat in seats if device in seat.devices]
            seats = [seat for seat in seats if seat.samples is None or seat.samples[0] == samples]
            reason = (
                f"device {device} is not one of the scenario's devices.external, or its samples have changed"
            )
            if not 0 < samples < 2**40:
                seats = []
                reason = "it brings no samples, or too many"
        if not seats:
            raise Refusal(grpc.StatusCode.FAILED_PRECONDITION, reason)
        return seats


def _note_holdings(seat: Seat, holdings: pb.Holdings) -> None:
    samples = read_tensor(holdings.samples)
    counts = read_tensor(holdings.class_counts) if holdings.HasField("class_counts") else None
    if samples.shape != (len(seat.devices),) or (counts is not None and counts.shape[:-1] != samples.shape):
        raise Malformed("Holdings must have an entry for each device of Welcome")
    seat.samples, seat.class_counts = samples, counts


def _dismiss(peer: Peer) -> None:
    peer.outbox.send(pb.Downlink(finish=pb.Finish()))
    peer.outbox.close()
