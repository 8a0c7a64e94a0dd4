"""The broadcast of the model: how long it takes, who misses it, and how noisy it is."""

import math
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Float32Array, FloatArray, IntArray
from airloom_core.channel.analog import copy_snr
from airloom_core.channel.digital import HOPELESS_BITS_PER_S_PER_HZ
from ap_server.engine.context import Context


class Delivery(NamedTuple):
    """Arrays have an entry for each device that the model was sent to."""

    seconds: FloatArray
    version: IntArray
    """The version of the model that the device now has: how many steps the AP had taken."""
    snr: FloatArray
    """The inverse of the noise on each value of a model of unit power; infinite for an exact copy."""


class Downlink:
    """Each station broadcasts to its own devices on the whole band, and all stations do so at the same time.

    One fade lasts for a whole broadcast. Every device starts with the first model. `models` has each version that
    some device still holds.
    """

    remembers = ("version", "held", "models")

    def __init__(self, context: Context, first: Float32Array) -> None:
        self._context = context
        self._channel = context.scenario.channel
        self.is_free = self._channel.downlink == "free"
        self._misses = self._channel.downlink == "digital"
        self.version = 0
        self.held = np.zeros(len(context.samples) * self._misses, np.int64)
        self.models = {0: first} if self._misses else {}

    def broadcast(
        self,
        round: int,
        devices: IntArray,
        stations: IntArray,
        band_hz: float,
        weights: Float32Array,
        values: int,
    ) -> Delivery:
        """Send `weights`, which are `values` long with all that goes with them. It starts now."""
        mean_snr = self.mean_snr(devices, stations, band_hz)
        snr = mean_snr * self._context.air.fading.downlink_power(devices, round)
        relay_s = (stations > 0) * self._context.scenario.relay.delay_s
        versions = np.full(len(devices), self.version)
        if not self._misses:
            noise_snr = np.maximum(copy_snr(snr, np.ones(1)), np.finfo(np.float32).tiny)
            return Delivery(values / band_hz + relay_s, versions, noise_snr)
        weakest = np.full(stations.max() + 1, math.inf)
        np.minimum.at(weakest, stations, mean_snr)
        rate = self.bits_per_s_per_hz(weakest)[stations]
        self.held[devices[np.log1p(snr) / math.log(2) >= rate * (1 - 1e-12)]] = self.version
        models = self.models | {self.version: weights}
        self.models = {version: models[version] for version in np.unique(self.held).tolist()}
        seconds = 32 * values / (band_hz * rate) + relay_s
        return Delivery(seconds, self.held[devices], np.full(len(devices), math.inf))

    def mean_snr(self, devices: IntArray, stations: IntArray, band_hz: float) -> FloatArray:
        if (given_db := self._channel.downlink_snr_db) is not None:
            return np.full(len(devices), 10 ** (given_db / 10))
        gain = self._context.world.gain_and_distance(devices, stations, self._context.events.now_s)[0]
        return np.asarray(self._channel.downlink_power_w * gain / (self._channel.noise_w_per_hz * band_hz))

    def bits_per_s_per_hz(self, weakest_snr: FloatArray) -> FloatArray:
        """The rate of a digital broadcast whose weakest device has this mean SNR."""
        if rate := self._channel.downlink_bits_per_s_per_hz:
            return np.full(len(weakest_snr), rate)
        backed_off = weakest_snr / 10 ** ((self._channel.downlink_margin_db or 0) / 10)
        return np.asarray(np.maximum(np.log1p(backed_off) / math.log(2), HOPELESS_BITS_PER_S_PER_HZ))

    def seconds_alone(self, stations: IntArray, band_hz: float, values: int) -> FloatArray:
        """For every device: how long the broadcast would take if that device were the weakest."""
        if not self._misses:
            return np.full(len(stations), 0.0 if self.is_free else values / band_hz)
        rate = self.bits_per_s_per_hz(self.mean_snr(np.arange(len(stations)), stations, band_hz))
        return 32 * values / (band_hz * rate)
