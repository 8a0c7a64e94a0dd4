"""The UAV: it hears devices through its own medium, and forwards what it heard to the AP."""

from collections.abc import Iterator

import grpc

from airloom_core.channel.gate import Gate
from airloom_core.channel.medium import HOP_FIELDS, Medium, Reception
from airloom_core.events import Emit
from airloom_core.metrics import Refused, Registry, Sent
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.chunks import MAX_MESSAGE_BYTES
from airloom_core.wire.client import Connection
from airloom_core.wire.frames import FrameWriter
from airloom_core.wire.server import Heard, Peer, Refusal, Server

_GRANT_PATIENCE_S = 60.0


class Relay:
    """Hosts reach this node at the host name `advertise`, or at `bind`."""

    def __init__(self, bind: str, advertise: str | None, emit: Emit, registry: Registry) -> None:
        self._bind, self._advertise, self._emit = bind, advertise, emit
        self._sent, self._gate = Sent(registry), Gate(_GRANT_PATIENCE_S)
        if registry:
            registry.register(Refused(lambda: self._gate.refused))

    def attend(self, ap: Connection) -> None:
        """Relay until the AP finishes the run or the connection breaks."""
        self._gate = Gate(_GRANT_PATIENCE_S)
        medium = Medium(ap.describe(), self._gate, at_uav=True)
        medium.max_message_bytes = MAX_MESSAGE_BYTES  # an upload may overtake the first Reset
        server = Server(self._bind, ap.identity.credentials, medium, _Forwarder(ap, self._sent))
        try:
            address = server.advertised(self._advertise)
            self._emit("listening", address=address)
            for message in ap.join(pb.Hello(relay_address=address)):
                if message.HasField("reset"):
                    medium.reset(message.epoch, message.reset.max_message_bytes)
                elif message.HasField("permits"):
                    medium.gate.permit(zip(message.permits.sessions, message.permits.grants, strict=True))
        finally:
            server.stop()


class _Forwarder:
    def __init__(self, ap: Connection, sent: Sent) -> None:
        self._ap, self._sent = ap, sent

    def describe(self, request: pb.DescribeRequest) -> pb.Description:
        raise Refusal(grpc.StatusCode.FAILED_PRECONDITION, "this is the relay; dial the AP")

    def listen(self, peer: Peer, heard: Iterator[Heard]) -> None:
        for arrival in heard:
            if callable(arrival):
                self._forward(arrival())

    def _forward(self, receptions: list[Reception]) -> None:
        frames = FrameWriter(self._ap, self._ap.epoch, self._sent)
        for reception in receptions:
            hop = pb.Hop(**{name: getattr(reception, name) for name in HOP_FIELDS})
            frames.add(reception.grant, reception.payload, reception.side, hop)
        frames.flush()
