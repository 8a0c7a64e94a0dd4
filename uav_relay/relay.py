"""The UAV: it hears devices through its own medium, and forwards what it heard to the AP."""

import threading
from collections.abc import Iterator

import grpc

from airloom_core.channel.gate import Gate
from airloom_core.channel.medium import HOP_FIELDS, Medium, Reception
from airloom_core.events import Emit
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.client import Connection, Identity, stay_joined
from airloom_core.wire.frames import FrameWriter
from airloom_core.wire.server import Heard, Peer, Refusal, Server

_GRANT_PATIENCE_S = 60.0


def run_relay(
    ap_address: str,
    bind: str,
    advertise: str | None,
    identity: Identity,
    wait_s: float,
    emit: Emit,
    stop: threading.Event,
) -> None:
    """Relay until the AP finishes the run. Hosts reach this node at the host name `advertise`, or at `bind`."""

    def attend(ap: Connection) -> None:
        medium = Medium(ap.describe(), Gate(_GRANT_PATIENCE_S), at_uav=True)
        server = Server(bind, identity.credentials, medium, _Forwarder(ap))
        try:
            address = server.advertised(advertise)
            emit("listening", address=address)
            for message in ap.join(pb.Hello(relay_address=address)):
                if message.HasField("reset"):
                    medium.reset(message.epoch, message.reset.max_message_bytes)
                elif message.HasField("permits"):
                    medium.gate.permit(zip(message.permits.sessions, message.permits.grants, strict=True))
        finally:
            server.stop()

    stay_joined(ap_address, identity, wait_s, stop, attend)


class _Forwarder:
    def __init__(self, ap: Connection) -> None:
        self._ap = ap

    def describe(self, request: pb.DescribeRequest) -> pb.Description:
        raise Refusal(grpc.StatusCode.FAILED_PRECONDITION, "this is the relay; dial the AP")

    def listen(self, peer: Peer, heard: Iterator[Heard]) -> None:
        for receptions in heard:
            if isinstance(receptions, list):
                self._forward(receptions)

    def _forward(self, receptions: list[Reception]) -> None:
        frames = FrameWriter(self._ap, self._ap.epoch)
        for reception in receptions:
            hop = pb.Hop(**{name: getattr(reception, name) for name in HOP_FIELDS})
            frames.add(reception.grant, reception.payload, reception.side, hop)
        frames.flush()
