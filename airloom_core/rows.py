"""Grants and uploads as rows of an array. Airloom's own nodes exchange them in this form, thousands at a time."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from airloom_core.arrays import Array

NONE = -1
"""In a column of whole numbers: there is no value."""


WAVE_KEYS = 1 << 32
"""A device may get orders several times in a buffered round. Each time adds a multiple of this to `Grant.round`."""


class Grant(NamedTuple):
    """Permission to send one payload. The fields that `pb.Grant` has too are explained there."""

    ticket: int = 0
    seat: int = 0
    """The host that may answer."""
    device: int = 0
    station: int = 0
    round: int = 0
    """Keys the draws of the work and of its upload."""
    values: int = 0
    steps: int = 0
    side_only: bool = False
    more: bool = False
    item: int = NONE
    label: int = NONE
    power_w: float = 0.0
    slot: int = 0
    """Keys the noise, with the seed, the device and the round."""
    gain: float = 1.0
    """What the channel multiplies the values by."""
    inverse_variance: float = math.inf
    """One over the variance of the noise that the channel adds to each value."""
    sum_index: int = 0
    sum_size: int = 0
    """Above 0, the signals of this many grants add up at the receiver, and this is number `sum_index` of them."""
    older_version: int = NONE
    """The model in `Task.older_weights` that the device works from, if it has missed the broadcast."""
    downlink_snr: float = math.inf
    """The SNR of the broadcast as this device gets it."""
    amplitude: float = math.nan
    """In a sum: what `gain` would be if nothing went wrong. NaN stands for `gain`."""
    edge_index: int = 0
    edge_size: int = 0
    """Above 0, the UAV adds up the updates of this many grants, and this is number `edge_index` of them."""
    edge_weight: float = 0.0
    compressed: bool = False
    """Whether that UAV must expand the payload, if the run has a compressor."""


class Report(NamedTuple):
    """The side channel of one upload. The fields that `pb.Side` has too are explained there."""

    ticket: int = 0
    device: int = 0
    scale: float = 0.0
    processed: float = 0.0
    loss: float = math.nan
    loss_rms: float = math.nan
    label: int = 0
    item: int = 0
    bits: int = 0
    """The size of the payload, also where only this report was asked for."""
    tensors: int = 0
    """How many of the frame's tensors are its payload."""
    malformed: bool = False
    """Set by a receiver: the payload was not what was asked for."""
    inverse_variance: float = math.inf
    """Set by a receiver: of all the noise that was added to each value."""
    sum_error: float = math.nan
    """Set by a receiver, on the upload that carries a sum: its mean squared distance from the clean sum."""
    stateless: bool = False
    """Whether the device remembers nothing, so that another host may do its next round."""


class UploadBatch(NamedTuple):
    """Uploads, each with its grant."""

    grants: Array
    reports: Array
    payloads: list[list[Array]]


def dtype_of(row: Any) -> np.dtype[np.void]:
    """For an array whose rows have the fields of the named tuple `row`."""
    kinds = {int: "<i8", float: "<f8", bool: "?"}
    return np.dtype([(name, kinds[kind]) for name, kind in row.__annotations__.items()], align=True)


GRANT, REPORT = dtype_of(Grant), dtype_of(Report)
_PLAIN_GRANT = np.array([Grant()], GRANT)


def new_rows(plain: Array, count: int, columns: dict[str, Any]) -> Array:
    """`count` copies of the one row of `plain`, with these columns filled in."""
    rows = np.frombuffer(bytearray(plain.tobytes()) * count, plain.dtype)
    for name, values in columns.items():
        rows[name] = values
    return rows


def new_grants(devices: Array, **columns: Any) -> Array:
    return new_rows(_PLAIN_GRANT, len(devices), {"device": devices, **columns})


def join_rows(parts: Sequence[Array], dtype: np.dtype[np.void]) -> Array:
    """Several times faster than `np.concatenate`, which compares the fields of every part."""
    return np.frombuffer(bytearray().join(part.tobytes() for part in parts), dtype)
