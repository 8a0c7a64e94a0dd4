"""Packing uploads into frames."""

import numpy as np

from airloom_core.arrays import Array
from airloom_core.metrics import SentCounters
from airloom_core.rows import REPORT, Report
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.chunks import FRAME_BYTES
from airloom_core.wire.client import Connection
from airloom_core.wire.tensors import write_tensor


class FrameWriter:
    """Sends uploads a frame at a time, as a message costs far more than its bytes."""

    def __init__(self, connection: Connection, epoch: int, sent: SentCounters) -> None:
        self._connection, self._epoch, self._sent = connection, epoch, sent
        self._start()

    def _start(self) -> None:
        self._message = pb.Uplink(epoch=self._epoch)
        self._bytes = 0
        self._reports: list[Report] = []
        self._counts: list[int] = []

    def add(self, report: Report, payload: list[Array]) -> None:
        self._reports.append(report)
        self._counts.append(len(payload))
        for array in payload:
            write_tensor(self._message.frame.tensors.add(), array)
            self._bytes += array.nbytes

    def flush_if_full(self) -> None:
        if self._bytes + REPORT.itemsize * len(self._reports) >= FRAME_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._reports:
            rows = np.array(self._reports, REPORT)
            rows["tensors"] = self._counts
            self._message.frame.reports = rows.tobytes()
            self._connection.send(self._message)
            self._sent.uploads.inc(len(rows))
            self._sent.bytes.inc(self._bytes)
            self._start()
