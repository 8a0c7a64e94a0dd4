"""The AP's requests to devices within one epoch: grants go out, and uploads come back in their order."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from queue import Empty
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Array, Float32Array, IntArray
from airloom_core.errors import RunFailed
from airloom_core.rows import REPORT, Grant, UploadBatch
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.chunks import CHUNK_BYTES, MAX_MESSAGE_BYTES
from airloom_core.wire.medium import Medium
from airloom_core.wire.packing import grant_message
from airloom_core.wire.server import Peer
from airloom_core.wire.states import DeviceStates, read_states, write_states
from airloom_core.wire.tensors import Malformed, read_arrays, write_tensor
from ap_server.engine.placement import Placement
from ap_server.engine.roster import Roster, Seat

_WINDOW_BYTES = 32 << 20


class Interrupted(BaseException):
    """The run was told to stop. A `BaseException`, so that a policy's `except Exception` cannot swallow it."""


class NodeLost(BaseException):
    """A node is gone, so the run must roll back. A `BaseException` for the same reason as `Interrupted`."""


class Fetched(NamedTuple):
    """The uploads of some consecutive grants."""

    rows: slice
    reports: Array
    payloads: list[list[Array]]


class _Request:
    """Grants with consecutive tickets, and what has come of them."""

    def __init__(self, grants: Array, first_ticket: int, hosts: int) -> None:
        self.grants, self.first_ticket = grants, first_ticket
        self.reports = np.zeros(len(grants), REPORT)
        self.payloads: dict[int, list[Array]] = {}
        self.issued = 0
        self.window = max(2, hosts, _WINDOW_BYTES // (4 * int(grants["values"][0]) + 1024))
        self.refill_at = max(self.window // 2, min(2 * hosts, self.window) - 1)
        """With no more than this many grants open, further ones go out, so that no host runs dry."""

    def keep(self, received: UploadBatch) -> None:
        rows = received.reports["ticket"] - self.first_ticket
        if len(rows) and rows[0] >= 0:  # an earlier epoch's frame may still have been in the inbox
            self.reports[rows] = received.reports
            self.payloads.update(zip(rows.tolist(), received.payloads, strict=True))


class Exchange:
    def __init__(self, roster: Roster, medium: Medium, stop: threading.Event) -> None:
        self._roster, self._medium, self._stop = roster, medium, stop
        self._placement, self._evaluators = Placement(roster.seats), 0
        self.hosts = self._placement.hosts
        self._first_relay = len(roster.seats) - len(roster.relays)
        self._epoch = self._ticket = 0
        self._peers: list[Peer] = []
        self._task = b""
        """A serialised message with the task alone, which all hosts share."""
        self._told: set[int] = set()
        self._request: _Request | None = None

    def allow_messages(self, max_bytes: int) -> None:
        """Set the limit on what a node may send before the first epoch."""
        self._medium.max_message_bytes = min(max_bytes, MAX_MESSAGE_BYTES)

    def spread_work(self, balances: bool, evaluators: int) -> None:
        """Say, before an epoch starts, whether any host may train any device, and how many hosts evaluate."""
        self._placement.balances, self._evaluators = balances, evaluators

    def missing(self, wait_s: float) -> list[Seat]:
        """The empty seats, after waiting up to `wait_s` for something to change if there are any."""
        if self._stop.is_set():
            raise Interrupted
        if not all(seat.ready for seat in self._roster.seats):
            try:
                peer, item = self._roster.inbox.get(timeout=wait_s)
            except Empty:
                pass
            else:
                self._raise_if_fatal(peer, item)
        return [seat for seat in self._roster.seats if not seat.ready]

    def start_epoch(self, states: Iterable[DeviceStates], max_message_bytes: int) -> None:
        """Make every node forget what it was doing, and remember `states`."""
        seats = self._roster.seats
        self._epoch += 1
        self._peers = [seat.peer for seat in seats if seat.peer]
        self._request = None
        self._placement.start_over()
        self._medium.reset(self._epoch, max_message_bytes)
        first, *others = [relay.address for relay in self._roster.relays] or [""]
        reset = pb.Reset(relay_address=first, other_relays=others, max_message_bytes=max_message_bytes)
        for n, seat in enumerate(seats):
            if self._peers[n].gone.is_set():
                raise NodeLost(f"{seat.name} was lost as it joined")
            reset.any_device, reset.evaluates = self._placement.balances, n < self._evaluators
            self._send(n, pb.Downlink(reset=reset))
        for some in states:
            self._placement.keep(list(some))
            by_seat: dict[int, DeviceStates] = defaultdict(dict)
            for device, state in some.items():
                by_seat[self._placement.seat_of[device]][device] = state
            for n, own in by_seat.items():
                for message in write_states(own):
                    self._send(n, pb.Downlink(states=message))

    def begin(self, task: pb.Task, weights: Float32Array | None) -> None:
        """Set the task, with the weights to work from. Each host gets it once, with its first grants."""
        self._task = b""  # the last one is freed before the next is made
        message = pb.Downlink(epoch=self._epoch, orders=pb.Orders(task=task))
        if weights is not None:
            write_tensor(message.orders.task.weights, weights)
            self._placement.release()
        self._task = message.SerializeToString()
        self._told = set()

    def fetch(self, grants: Array) -> Iterator[Fetched]:
        """Send out the first of `grants` at once, and give all their uploads in order. Read them to the end.

        The rest go out within a window of bytes, which bounds the memory.
        """
        if not len(grants):
            return iter(())
        self._request = request = _Request(grants, self._ticket + 1, self.hosts)
        grants["ticket"] = np.arange(request.first_ticket, request.first_ticket + len(grants))
        self._placement.place(grants)
        self._ticket += len(grants)
        self._issue(request, request.window)
        return self._uploads(request)

    def _uploads(self, request: _Request) -> Iterator[Fetched]:
        start, arrived = 0, request.payloads
        while start < len(request.grants):
            if request.issued < len(request.grants) and request.issued - start <= request.refill_at:
                self._issue(request, start + request.window)
            while start not in arrived:
                self._listen()
            stop = start + 1
            while stop in arrived:
                stop += 1
            rows, start = slice(start, stop), stop
            self._placement.note(request.reports[rows])
            yield Fetched(rows, request.reports[rows], list(map(arrived.pop, range(rows.start, stop))))

    def tell_unheard(self, devices: IntArray) -> None:
        """Have these devices take back what their last update changed in them."""
        seats = self._placement.seat_of[devices]
        for n in self._told.intersection(seats.tolist()):  # any other host would take back an earlier round
            self._send(n, pb.Downlink(orders=pb.Orders(unheard=devices[seats == n].tolist())))

    def evaluate(self, weights: Float32Array, shares: Sequence[pb.Evaluate]) -> list[dict[str, Array]]:
        """Give one share to each of the first hosts, and return their answers in the same order."""
        answers: dict[int, dict[str, Array]] = {}
        with self._any_message_size():
            for n, share in enumerate(shares):
                request = pb.Downlink(evaluate=share)
                write_tensor(request.evaluate.weights, weights)
                self._send(n, request)
            while len(answers) < len(shares):
                n, message = self._listen() or (-1, pb.Uplink())
                if n in range(len(shares)) and message.HasField("evaluated"):
                    answers[n] = read_arrays(message.evaluated.arrays)
        return [answers[n] for n in range(len(shares))]

    def save_states(self) -> Iterator[pb.States]:
        """What the devices remember, as it arrives."""
        seats, seat_of = self._roster.seats, self._placement.seat_of
        waiting = {n for n, seat in enumerate(seats) if seat.devices}
        with self._any_message_size():
            for n in waiting:
                self._send(n, pb.Downlink(save_states=pb.SaveStates()))
            while waiting:
                n, message = self._listen() or (-1, pb.Uplink())
                if n in waiting and message.HasField("states"):
                    try:
                        if any(k >= len(seat_of) or seat_of[k] != n for k in read_states(message.states)):
                            raise Malformed("it names another host's device")
                    except Malformed as error:
                        raise NodeLost(f"{seats[n].name} sent a broken state: {error}") from None
                    if message.states.last:
                        waiting.remove(n)
                    if message.states.devices:
                        yield message.states

    @contextmanager
    def _any_message_size(self) -> Iterator[None]:
        """What a device remembers, or a host's answers, may be far larger than an upload."""
        room, self._medium.max_message_bytes = self._medium.max_message_bytes, MAX_MESSAGE_BYTES
        yield  # after a fault, the next epoch sets the limit
        self._medium.max_message_bytes = room

    def _send(self, seat: int, message: pb.Downlink) -> None:
        message.epoch = self._epoch
        self._peers[seat].outbox.send(message)

    def _issue(self, request: _Request, until: int) -> None:
        grants, request.issued = request.grants[request.issued : until], until
        sessions, seats, stations = [peer.session for peer in self._peers], grants["seat"], grants["station"]
        relays = sorted(set(stations.tolist()) - {0})
        senders = np.where(stations, self._first_relay + stations - 1, seats) if relays else seats
        self._medium.gate.permit(grants, [sessions[n] for n in senders.tolist()])
        for station in relays:
            permits = pb.Permits(grant_rows=grants.compress(stations == station).tobytes(), sessions=sessions)
            self._send(self._first_relay + station - 1, pb.Downlink(permits=permits))
        for n in dict.fromkeys(seats.tolist()):
            message, own = pb.Downlink(epoch=self._epoch), grants.compress(seats == n)
            outbox = self._peers[n].outbox
            task = b"" if n in self._told else self._task
            self._told.add(n)
            if self._roster.seats[n].role != "external":
                message.orders.grant_rows = own.tobytes()
                if (
                    len(task) > CHUNK_BYTES
                ):  # sent apart, so that the host is rid of the message before it trains
                    outbox.send_serialised(task)
                    task = b""
            else:
                message.orders.grants.extend(grant_message(Grant._make(row)) for row in own.tolist())
                if task:
                    message.orders.task.steps = int(own["steps"][0])
            outbox.send_serialised(task + message.SerializeToString())  # protobuf merges joined messages

    def _listen(self) -> tuple[int, pb.Uplink] | None:
        """Take one thing from the inbox. Uploads are kept; a control message is returned with its seat."""
        peer, item = self._roster.inbox.get()
        if self._stop.is_set():
            raise Interrupted
        if callable(item):
            if self._request:
                self._request.keep(item())
            return None
        self._raise_if_fatal(peer, item)
        if peer not in self._peers:
            return None
        n = self._peers.index(peer)
        name = self._roster.seats[n].name
        if isinstance(item, str):
            raise NodeLost(f"{name} was lost: {item}")
        if self._roster.seats[n].peer is not peer:
            raise NodeLost(f"{name} joined again")
        if item.epoch != self._epoch:
            return None
        if item.HasField("error"):
            raise NodeLost(f"{name} {item.error.message}")
        return n, item

    def _raise_if_fatal(self, peer: Peer | None, item: object) -> None:
        if isinstance(item, pb.Uplink) and item.error.fatal:
            name = next((seat.name for seat in self._roster.seats if seat.peer is peer), "a node")
            raise RunFailed(f"{name} failed {item.error.message.rstrip()}")
