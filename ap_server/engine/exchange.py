"""The AP's requests to devices within one epoch: grants go out, and receptions come back in their order."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from queue import Empty

from airloom_core.arrays import Float32Array
from airloom_core.channel.delay import Pacer
from airloom_core.channel.medium import Medium, Reception
from airloom_core.errors import RunFailed
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.chunks import MAX_MESSAGE_BYTES
from airloom_core.wire.server import Peer
from airloom_core.wire.states import DeviceStates, read_states, write_states
from airloom_core.wire.tensors import Malformed, write_tensor
from ap_server.engine.roster import Roster, Seat

_WINDOW_BYTES = 32 << 20


class Interrupted(BaseException):
    """The run was told to stop. Like the next, it passes through a policy's `except Exception`."""


class NodeLost(BaseException):
    """A node is gone, so the run must roll back."""


class Exchange:
    def __init__(self, roster: Roster, medium: Medium, stop: threading.Event) -> None:
        self._roster, self._medium, self._stop = roster, medium, stop
        self._seat_of = {device: n for n, seat in enumerate(roster.seats) for device in seat.devices}
        self._epoch = self._ticket = 0
        self._peers: list[Peer] = []
        self._task = pb.Task()
        self._told: set[int] = set()
        self._arrived: dict[int, Reception] = {}
        self.pacer: Pacer | None = None

    def missing(self, wait_s: float) -> list[Seat]:
        """The empty seats, after waiting up to `wait_s` for something to change if there are any."""
        if self._stop.is_set():
            raise Interrupted
        if not all(seat.taken for seat in self._roster.seats):
            try:
                peer, heard = self._roster.inbox.get(timeout=wait_s)
            except Empty:
                pass
            else:
                self._raise_if_fatal(peer, heard)
        return [seat for seat in self._roster.seats if not seat.taken]

    def start_epoch(self, states: Iterable[DeviceStates], max_message_bytes: int) -> None:
        """Make every node forget what it was doing, and remember `states`."""
        seats = self._roster.seats
        self._epoch += 1
        self._peers = [seat.peer for seat in seats if seat.peer]
        self._arrived.clear()
        self._medium.reset(self._epoch, max_message_bytes)
        reset = pb.Reset(relay_address=seats[-1].address, max_message_bytes=max_message_bytes)
        for n, seat in enumerate(seats):
            if self._peers[n].gone.is_set():
                raise NodeLost(f"{seat.name} was lost as it joined")
            self._send(n, pb.Downlink(reset=reset))
        for some in states:
            by_seat: dict[int, DeviceStates] = defaultdict(dict)
            for device, state in some.items():
                by_seat[self._seat_of[device]][device] = state
            for n, own in by_seat.items():
                for message in write_states(own):
                    self._send(n, pb.Downlink(states=message))

    def begin(self, task: pb.Task, weights: Float32Array | None) -> None:
        """Set the task, with the weights to work from. Each host gets it once, with its first grants."""
        if weights is not None:
            write_tensor(task.weights, weights)
        self._task, self._told = task, set()

    def receive(self, grants: Sequence[pb.Grant]) -> Iterator[Reception]:
        """The reception of each grant, in order. Grants go out within a window, which bounds the memory."""
        window = max(2, _WINDOW_BYTES // (4 * grants[0].values + 1024)) if grants else 0
        issued = 0
        for index, grant in enumerate(grants):
            if issued < len(grants) and issued - index <= window // 2:
                self._issue(grants[issued : index + window])
                issued = index + window
            ticket = grant.ticket
            while ticket not in self._arrived:
                self._listen()
            if self.pacer:
                self.pacer.wait_until(self._arrived[ticket].arrival_s)
            yield self._arrived.pop(ticket)

    def tell_unheard(self, devices: Iterable[int]) -> None:
        messages: dict[int, pb.Downlink] = defaultdict(pb.Downlink)
        for device in devices:
            if (n := self._seat_of[device]) in self._told:  # any other host would take back an earlier round
                messages[n].orders.unheard.append(device)
        for n, message in messages.items():
            self._send(n, message)

    def save_states(self) -> Iterator[pb.States]:
        """What the devices remember, as it arrives."""
        seats = self._roster.seats
        waiting = {n for n, seat in enumerate(seats) if seat.devices}
        # What a device remembers may be far larger than what it uploads.
        room, self._medium.max_message_bytes = self._medium.max_message_bytes, MAX_MESSAGE_BYTES
        for n in waiting:
            self._send(n, pb.Downlink(save_states=pb.SaveStates()))
        while waiting:
            n, message = self._listen() or (-1, pb.Uplink())
            if n in waiting and message.HasField("states"):
                try:
                    if any(self._seat_of.get(device) != n for device in read_states(message.states)):
                        raise Malformed("it names another host's device")
                except Malformed as error:
                    raise NodeLost(f"{seats[n].name} sent a broken state: {error}") from None
                if message.states.last:
                    waiting.remove(n)
                if message.states.devices:
                    yield message.states
        self._medium.max_message_bytes = room

    def _send(self, seat: int, message: pb.Downlink) -> None:
        message.epoch = self._epoch
        self._peers[seat].outbox.send(message)

    def _issue(self, grants: Sequence[pb.Grant]) -> None:
        messages: dict[int, pb.Downlink] = defaultdict(pb.Downlink)
        to_relay, expected = pb.Downlink(), []
        for grant in grants:
            self._ticket = grant.ticket = self._ticket + 1
            n = self._seat_of[grant.device]
            messages[n].orders.grants.append(grant)
            sender = self._peers[n].session
            if grant.via_uav:
                to_relay.permits.grants.append(grant)
                to_relay.permits.sessions.append(sender)
                sender = self._peers[-1].session
            expected.append((sender, grant))
        self._medium.gate.permit(expected)
        if to_relay.HasField("permits"):
            self._send(-1, to_relay)
        while messages:
            n = next(iter(messages))
            message = messages.pop(n)
            if n not in self._told:
                self._told.add(n)
                message.orders.task.CopyFrom(self._task)
            self._send(n, message)

    def _listen(self) -> tuple[int, pb.Uplink] | None:
        """Take one thing from the inbox. Receptions are kept; a control message is returned with its seat."""
        peer, heard = self._roster.inbox.get()
        if self._stop.is_set():
            raise Interrupted
        if callable(heard):
            for reception in heard():
                self._arrived[reception.grant.ticket] = reception
            return None
        self._raise_if_fatal(peer, heard)
        if peer not in self._peers:
            return None
        n = self._peers.index(peer)
        name = self._roster.seats[n].name
        if isinstance(heard, str):
            raise NodeLost(f"{name} was lost: {heard}")
        if self._roster.seats[n].peer is not peer:
            raise NodeLost(f"{name} joined again")
        if heard.epoch != self._epoch:
            return None
        if heard.HasField("trouble"):
            raise NodeLost(f"{name} {heard.trouble.message}")
        return n, heard

    def _raise_if_fatal(self, peer: Peer | None, heard: object) -> None:
        if isinstance(heard, pb.Uplink) and heard.trouble.fatal:
            name = next((seat.name for seat in self._roster.seats if seat.peer is peer), "a node")
            raise RunFailed(f"{name} failed {heard.trouble.message.rstrip()}")
