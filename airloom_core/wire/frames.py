"""Packing uploads into frames."""

from airloom_core.arrays import Array
from airloom_core.metrics import Sent
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.chunks import FRAME_BYTES
from airloom_core.wire.client import Connection
from airloom_core.wire.tensors import write_tensor

_ENVELOPE_BYTES = 64


class FrameWriter:
    """Sends uploads a frame at a time, as a message costs far more than its bytes."""

    def __init__(self, connection: Connection, epoch: int, sent: Sent) -> None:
        self._connection, self._epoch, self._sent = connection, epoch, sent
        self._start()

    def _start(self) -> None:
        self._message, self._uploads, self._bytes = pb.Uplink(epoch=self._epoch), 0, 0

    def add(self, grant: pb.Grant, payload: list[Array], side: pb.Side, hop: pb.Hop | None = None) -> None:
        upload = self._message.frame.uploads.add(ticket=grant.ticket, device=grant.device, side=side, hop=hop)
        self._uploads += 1
        for array in payload:
            write_tensor(upload.payload.add(), array)
            self._bytes += array.nbytes
        if self._bytes + _ENVELOPE_BYTES * self._uploads >= FRAME_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._uploads:
            self._connection.send(self._message)
            self._sent.uploads.inc(self._uploads)
            self._sent.bytes.inc(self._bytes)
            self._start()
