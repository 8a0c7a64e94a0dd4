"""What an uplink scheme is."""

import math
from abc import ABC, abstractmethod

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray
from airloom_core.links.transfers import Uploads
from airloom_core.needs import Feature
from airloom_core.rows import Grant
from airloom_core.scenario.schema import Scenario


class Link(ABC):
    """Subclass this, or a built-in link, for an uplink of your own.

    Every node builds one. The AP calls `plan` and `decode`, a device `encode`, and a receiver's medium `distort`.
    The AP meters the transfers that `plan` gives, and ends those of a device that leaves or runs empty.
    """

    scenario: Scenario
    """Set as soon as the link is built."""
    gives: frozenset[Feature] = frozenset({Feature.SINGLE_UPDATES})
    """With `BITS`, payloads arrive exactly or not at all, and the three methods on values are not called."""
    independent = False
    """Whether each device has one transfer, which depends on no other's. Then it needs no report beforehand."""
    reads_scales = False
    """Whether `plan` needs `Uploads.scale`."""
    counts_noise = False
    """Whether the channel's noise counts towards privacy. `plan` then sets `best_snr`, and all scales are alike."""

    @abstractmethod
    def plan(self, uploads: Uploads) -> Array:
        """Complete `uploads.transfers()`. Keep them in device order, and a device's own in the order of time."""

    def total_bandwidth_hz(self, devices: int) -> float:
        """The band of a round that has this many devices."""
        channel = self.scenario.channel
        return channel.total_bandwidth_hz or channel.bandwidth_hz * (
            devices if Feature.BITS in self.gives else 1
        )

    def equal_share_hz(self, devices: int) -> float:
        """The band on which each of this many devices sends, unless its orders say otherwise."""
        return self.total_bandwidth_hz(devices) / (devices if self.divides_band else 1)

    @property
    def interference_w(self) -> FloatArray:
        """On a link that gives `RESOURCE_BLOCKS`: what other cells put on each block."""
        return np.zeros(0)

    @property
    def divides_band(self) -> bool:
        """Whether devices send side by side, so that their bands must add up to no more than the round's."""
        return False

    def encode(self, values: Float32Array, scale: float) -> Float32Array:
        """The signal that a device sends for `values`, whose root mean square is `scale`. It has unit power."""
        return values * (1 / scale if scale else 0.0)

    def distort(self, signal: Float32Array, grant: Grant) -> Float32Array:
        """What the channel leaves of a signal, before it is summed and noise is added."""
        return signal if grant.gain == 1 else signal * grant.gain

    def decode(self, signal: Float32Array, scale: float) -> Float32Array:
        """The values that one received signal stands for."""
        return signal * scale

    def decode_sum(self, signal: Float32Array, share_heard: float, scale: float) -> Float32Array:
        """The average that a received sum stands for, if this share of the planned weight is in it.

        `scale` is the sum of the planned amplitudes.
        """
        return signal * (1 / share_heard)

    def longest_delay_s(self, uploads: Uploads) -> float:
        """What a shared transmission must leave of the round for its last block to arrive."""
        if uploads.cut_off_s == math.inf:
            return 0.0
        delays_s = uploads.air.steady_delay_s(uploads.ordered, uploads.start_s)
        return float(delays_s.max()) + self.scenario.channel.jitter_s
