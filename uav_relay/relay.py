"""The UAV: it receives uploads through its own medium, and forwards them to the AP."""

import threading
from collections.abc import Iterator

import grpc

from airloom_core import own_code
from airloom_core.events import Emit
from airloom_core.metrics import Refused, Registry, SentCounters
from airloom_core.plugins import users_traceback
from airloom_core.rows import GRANT, UploadBatch
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.chunks import MAX_MESSAGE_BYTES
from airloom_core.wire.client import Connection
from airloom_core.wire.frames import FrameWriter
from airloom_core.wire.gate import Gate
from airloom_core.wire.medium import Medium
from airloom_core.wire.packing import read_rows
from airloom_core.wire.server import Incoming, Peer, Refusal, Server
from uav_relay.averaging import Averager

_GRANT_PATIENCE_S = 60.0


class RelayNode:
    """Hosts reach this node at the host name `advertise`, or at `bind`."""

    def __init__(self, bind: str, advertise: str | None, emit: Emit, registry: Registry) -> None:
        self._bind, self._advertise, self._emit = bind, advertise, emit
        self._sent = SentCounters(registry)
        self._gate = Gate(_GRANT_PATIENCE_S)
        if registry:
            registry.register(Refused(lambda: self._gate.refused))

    def serve(self, ap: Connection) -> None:
        """Relay until the AP finishes the run or the connection breaks."""
        self._gate = Gate(_GRANT_PATIENCE_S)
        scenario = ap.describe()
        with own_code.importing(scenario):
            medium = Medium(scenario, self._gate, at_uav=True)
            self._relay(ap, medium, _Forwarder(ap, self._sent, self._gate, Averager(scenario)))

    def _relay(self, ap: Connection, medium: Medium, forwarder: "_Forwarder") -> None:
        medium.max_message_bytes = MAX_MESSAGE_BYTES  # an upload may overtake the first Reset
        server = Server(self._bind, ap.caller.credentials, medium, forwarder)
        try:
            address = server.advertised(self._advertise)
            self._emit("listening", address=address)
            for message in ap.join(pb.Hello(relay_address=address)):
                if message.HasField("reset"):
                    medium.reset(message.epoch, message.reset.max_message_bytes)
                    forwarder.reset(message.epoch)
                elif message.HasField("permits"):
                    grants = read_rows(message.permits.grant_rows, GRANT)
                    sessions = message.permits.sessions
                    medium.gate.permit(grants, [sessions[seat] for seat in grants["seat"].tolist()])
        finally:
            server.stop()


class _Forwarder:
    """Passes uploads on to the AP. It is called from every host's thread."""

    def __init__(self, ap: Connection, sent: SentCounters, gate: Gate, averager: Averager) -> None:
        self._ap, self._sent, self._gate, self._averager = ap, sent, gate, averager
        self._lock = threading.Lock()
        self.reset(0)

    def reset(self, epoch: int) -> None:
        with self._lock:
            self._frames = FrameWriter(self._ap, epoch, self._sent)
            self._stale_ticket = self._gate.newest_ticket
            self._averager.reset()

    def describe(self, request: pb.DescribeRequest) -> pb.Description:
        raise Refusal(grpc.StatusCode.FAILED_PRECONDITION, "this is the relay; dial the AP")

    def listen(self, peer: Peer, incoming: Iterator[Incoming]) -> None:
        for arrival in incoming:
            if callable(arrival):
                try:
                    self._forward(arrival())
                except Exception as error:  # a user's link has failed
                    self._ap.send(pb.Uplink(error=pb.NodeError(message=users_traceback(error), fatal=True)))

    def _forward(self, received: UploadBatch) -> None:
        with self._lock:
            if not len(received.grants) or received.grants["ticket"][0] <= self._stale_ticket:
                return
            for report, payload in self._averager.add(received):
                self._frames.add(report, payload)
                self._frames.flush_if_full()
            # Reports without payloads wait for one another, as each message costs the AP far more than a report.
            if not (received.grants["edge_size"].all() and self._gate.expects_more):
                self._frames.flush()
