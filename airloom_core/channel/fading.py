"""Small-scale fading, as a pure function of (seed, device, station, round, block or time)."""

import numpy as np
from numpy.typing import ArrayLike

from airloom_core.arrays import Array, FloatArray
from airloom_core.randomness import Purpose, complex_normal, uniform
from airloom_core.scenario.radio import Channel

_PATHS = 32


def _key(device: ArrayLike, station: ArrayLike) -> tuple[Array, Array]:
    """The device and the offset of the block that key a link's draws, so that every station's links fade apart."""
    station = np.asarray(station, np.int64)
    return device + (station >> 4 << 17), (station & 15) << 36


def clarke(seed: int, device: ArrayLike, link: ArrayLike, doppler_hz: float, time_s: ArrayLike) -> Array:
    """CN(0, 1) fading whose correlation over a lag τ is J₀(2π·doppler·τ), as a sum of sinusoids (Clarke, 1968)."""
    path = np.arange(_PATHS)
    devices, paths = np.asarray(device)[..., None], np.asarray(link)[..., None] + path
    angle = np.pi * (path + uniform(seed, Purpose.DOPPLER, devices, 0, paths, 0)) / _PATHS
    phase = uniform(seed, Purpose.DOPPLER, devices, 0, paths, 1)
    turns = doppler_hz * np.asarray(time_s)[..., None] * np.cos(angle) + phase
    return np.atleast_1d(np.exp(2j * np.pi * turns).sum(axis=-1) / np.sqrt(_PATHS))


class Fading:
    """The fades of one run. Arguments broadcast against each other, and E|h|² = 1."""

    def __init__(self, channel: Channel, seed: int) -> None:
        self._channel, self._seed = channel, seed
        k_factor = 10 ** (channel.rician_k_db / 10)
        self.scattered_share = {"none": 0.0, "rayleigh": 1.0, "rician": 1 / (1 + k_factor)}[channel.fading]
        self.error_power = self.scattered_share * channel.estimate_error
        """E|h − ĥ|²."""

    def coefficients(
        self, device: ArrayLike, station: ArrayLike, round: int, block: ArrayLike, time_s: ArrayLike
    ) -> tuple[Array, Array]:
        """The fade h and its MMSE estimate ĥ, whose error is independent of ĥ."""
        device, link = _key(device, station)
        if self._channel.doppler_hz:
            scatter = clarke(self._seed, device, link, self._channel.doppler_hz, time_s)
        else:
            scatter = complex_normal(self._seed, Purpose.FADING, device, round, link + block)
        estimate = scatter
        if error := self._channel.estimate_error:
            noise = complex_normal(self._seed, Purpose.ESTIMATE, device, round, link + block)
            estimate = (1 - error) * scatter + np.sqrt(error * (1 - error)) * noise
        direct, spread = np.sqrt(1 - self.scattered_share), np.sqrt(self.scattered_share)
        return direct + spread * scatter, direct + spread * estimate

    def state(
        self, device: ArrayLike, station: ArrayLike, round: int, block: ArrayLike, time_s: ArrayLike
    ) -> tuple[FloatArray, FloatArray]:
        """|ĥ|², and Re(h/ĥ), which multiplies a signal that is equalised with the estimate."""
        channel = self._channel
        if channel.fading == "rayleigh" and not channel.doppler_hz and not channel.estimate_error:
            # The same draw as `coefficients` makes, without the phase that equalising removes.
            device, link = _key(device, station)
            power = -np.log(uniform(self._seed, Purpose.FADING, device, round, link + block))
            return power, np.ones(power.shape)
        fade, estimate = self.coefficients(device, station, round, block, time_s)
        power = estimate.real**2 + estimate.imag**2
        return power, (fade / estimate).real if self.error_power else np.ones(power.shape)
