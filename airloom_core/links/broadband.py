"""Sums over the air in which each value has a subchannel, and a fade, of its own: `baa` and `one_bit`."""

import math
from functools import cached_property

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray
from airloom_core.channel.aircomp import invert_channels
from airloom_core.channel.broadband import Subchannels
from airloom_core.channel.fading import Fading
from airloom_core.channel.transceivers import DesignResult
from airloom_core.links.aircomp import AircompLink
from airloom_core.links.transfers import Status, Uploads
from airloom_core.needs import Feature
from airloom_core.randomness import Purpose, generator
from airloom_core.rows import Grant


class BroadbandLink(AircompLink):
    """Zhu, Wang and Huang, "Broadband Analog Aggregation for Low-Latency Federated Edge Learning", 2020."""

    removes = frozenset({Feature.OWN_FADES})

    @cached_property
    def _subchannels(self) -> Subchannels:
        channel = self.scenario.channel
        return Subchannels(Fading(channel, self.scenario.seed), 10 ** (channel.truncation_db / 10))

    @cached_property
    def _inversion_cost(self) -> float:
        return self._subchannels.inversion_cost()

    def distort(self, signal: Float32Array, grant: Grant) -> Float32Array:
        rng = generator(self.scenario.seed, Purpose.SUBCHANNELS, grant.device, grant.round, grant.slot)
        return self._subchannels.gains(rng, len(signal)) * (signal * grant.gain)

    def _screen(self, uploads: Uploads, transfers: Array, time_s: float) -> tuple[Array, Array]:
        """Power is set by the mean gains alone."""
        amplitude = np.sqrt(uploads.air.mean_snr(transfers, time_s))
        status = np.full(len(transfers), Status.DELIVERED if self._inversion_cost else Status.TRUNCATED)
        status[amplitude == 0] = Status.OUT_OF_REACH
        return np.stack([amplitude, amplitude]), status

    def _receive(
        self, uploads: Uploads, transfers: Array, channels: Array, weights: FloatArray, scales: FloatArray
    ) -> DesignResult:
        amplitudes = weights * scales
        snr = 2 * channels[0] ** 2 / self._inversion_cost
        inverse_variance, power_share = invert_channels(amplitudes, snr)
        return DesignResult(amplitudes, 1 / inverse_variance, power_share, np.full(len(snr), math.inf))


class OneBitLink(BroadbandLink):
    """Devices send signs, and the AP steps by the sign of their sum.

    Zhu, Du, Gündüz and Huang, "One-Bit Over-the-Air Aggregation for Communication-Efficient Federated Edge
    Learning", 2021.
    """

    removes = BroadbandLink.removes | {Feature.MEAN_BY_SIZE}

    def encode(self, values: Float32Array, scale: float) -> Float32Array:
        return np.sign(values) if math.isfinite(scale) else values * scale

    def decode_sum(self, signal: Float32Array, share_heard: float, scale: float) -> Float32Array:
        return np.sign(signal) * scale

    def _scales(self, uploads: Uploads, rows: Array) -> FloatArray:
        """Every sign stands for the same step. The median keeps one device from setting it."""
        return np.full(len(rows), self.scenario.channel.update_scale or np.median(uploads.scale[rows]))
