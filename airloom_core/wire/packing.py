"""Rows of grants and reports, from and to the messages of the wire."""

import numpy as np

from airloom_core.arrays import Array
from airloom_core.rows import REPORT, Grant, Report
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.tensors import Malformed, read_tensor


def read_rows(data: bytes, dtype: np.dtype[np.void]) -> Array:
    if len(data) % dtype.itemsize:
        raise Malformed("packed rows are cut short")
    return np.frombuffer(bytearray(data), dtype)


def read_frame(frame: pb.Frame) -> tuple[Array, list[list[Array]]]:
    """A frame's reports and payloads. A broken tensor makes its upload malformed, and leaves the others alone."""
    if frame.uploads:
        reports = np.array([_report_of(upload) for upload in frame.uploads], REPORT)
        tensors = [tensor for upload in frame.uploads for tensor in upload.payload]
    else:
        reports = read_rows(frame.reports, REPORT)
        tensors = list(frame.tensors)
    counts = reports["tensors"].tolist()
    if min(counts, default=0) < 0 or sum(counts) != len(tensors):
        raise Malformed("a frame's rows and tensors do not agree")
    payloads: list[list[Array]] = []
    start = 0
    for row, count in enumerate(counts):
        try:
            payloads.append(list(map(read_tensor, tensors[start : start + count])) if count else [])
        except Malformed:
            payloads.append([])
            reports["malformed"][row] = True
        start += count
    return reports, payloads


def _report_of(upload: pb.Upload) -> Report:
    side = upload.side
    bits = 8 * sum(len(tensor.data) for tensor in upload.payload)
    ticket, item = (min(number, 2**63 - 1) for number in (upload.ticket, side.item))
    return Report(
        *(ticket, upload.device, side.scale, side.processed, side.loss, side.loss),
        *(side.label, item, bits, len(upload.payload)),
    )


def grant_message(grant: Grant) -> pb.Grant:
    """A grant as a device that is written against the `.proto` file gets it."""
    names = ("ticket", "device", "station", "round", "values", "side_only", "more", "power_w")
    return pb.Grant(via_uav=grant.station > 0, **{name: getattr(grant, name) for name in names})
