"""Whose sample comes next in the centralized loop.

A policy with a `choose(opening) -> Request` method decides this too; under any other, devices take turns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import FloatArray, IntArray
from ap_server.importance.samples import Received


@dataclass(frozen=True)
class Opening:
    """The AP's knowledge before a sample's first block."""

    round: int
    """Counted from 1."""
    blocks_used: int
    devices: IntArray
    """The devices in reach that have samples left."""
    unsent: IntArray
    """(devices, classes): how many samples are left."""
    fades: Callable[..., FloatArray]
    """`|h|²` of every device in this block: its gain over its own mean. `fades(after_broadcast=True)` gives it in the
    block that follows a coded broadcast."""


class Request(NamedTuple):
    device: int
    label: int
    """The device sends its unsent sample of this class that is nearest the last broadcast model's boundary."""
    broadcast: bool = False
    """Whether to broadcast the current model first."""


class Active:
    """No resending: classes take turns, the best channel sends, and it sends its most doubtful sample."""

    remembers = ("next_broadcast", "next_label")

    def __init__(self, first_broadcast: int, broadcast_growth: float, broadcast_gap: int) -> None:
        self.next_broadcast = float(first_broadcast)
        self.growth = broadcast_growth
        self.gap = broadcast_gap
        self.next_label = 0

    def __call__(self, sample: Received) -> float:
        return 0.0

    def choose(self, opening: Opening) -> Request:
        classes = opening.unsent.shape[1]
        while not (holders := opening.devices[opening.unsent[opening.devices, self.next_label] > 0]).size:
            self.next_label = (self.next_label + 1) % classes
        label = self.next_label
        self.next_label = (self.next_label + 1) % classes
        broadcast = opening.blocks_used >= self.next_broadcast
        if broadcast:
            self.next_broadcast = max(self.next_broadcast * self.growth, self.next_broadcast + self.gap)
        fades = opening.fades(after_broadcast=True) if broadcast else opening.fades()
        return Request(int(holders[np.argmax(fades[holders])]), label, broadcast)
