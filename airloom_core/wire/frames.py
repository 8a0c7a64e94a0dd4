"""Packing uploads into frames."""

from airloom_core.arrays import Array
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.chunks import FRAME_BYTES
from airloom_core.wire.client import Connection
from airloom_core.wire.tensors import write_tensor


class FrameWriter:
    """Sends uploads a frame at a time, as a message costs far more than its bytes."""

    def __init__(self, connection: Connection, epoch: int) -> None:
        self.connection, self._epoch = connection, epoch
        self._start()

    def _start(self) -> None:
        self._message, self._bytes = pb.Uplink(epoch=self._epoch), 0

    def add(self, grant: pb.Grant, payload: list[Array], side: pb.Side, hop: pb.Hop | None = None) -> None:
        upload = self._message.frame.uploads.add(ticket=grant.ticket, device=grant.device, side=side, hop=hop)
        self._bytes += 64
        for array in payload:
            write_tensor(upload.payload.add(), array)
            self._bytes += array.nbytes
        if self._bytes >= FRAME_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._bytes:
            self.connection.send(self._message)
            self._start()
