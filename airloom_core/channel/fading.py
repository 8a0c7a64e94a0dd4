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


def rician_k(channel: Channel) -> float:
    """The K-factor: the power of the direct path over that of the scattered ones."""
    return float(10 ** (channel.rician_k_db / 10))


def clarke(
    seed: int, device: ArrayLike, link: ArrayLike, doppler_hz: float, time_s: ArrayLike, antenna: int = 0
) -> Array:
    """CN(0, 1) fading whose correlation over a lag τ is J₀(2π·doppler·τ), as a sum of sinusoids (Clarke, 1968)."""
    path = np.arange(_PATHS)
    devices = np.asarray(device)[..., None]
    paths = np.asarray(link)[..., None] + path
    angle = np.pi * (path + uniform(seed, Purpose.DOPPLER, devices, 0, paths, 2 * antenna)) / _PATHS
    phase = uniform(seed, Purpose.DOPPLER, devices, 0, paths, 2 * antenna + 1)
    turns = doppler_hz * np.asarray(time_s)[..., None] * np.cos(angle) + phase
    return np.atleast_1d(np.exp(2j * np.pi * turns).sum(axis=-1) / np.sqrt(_PATHS))


class Fading:
    """The fades of one run. Arguments broadcast against each other, and E|h|² = 1 at each antenna."""

    def __init__(self, channel: Channel, seed: int) -> None:
        self._channel, self._seed = channel, seed
        shares = {"none": 0.0, "rayleigh": 1.0, "rician": 1 / (1 + rician_k(channel))}
        self.scattered_share = shares[channel.fading]
        self.error_power = self.scattered_share * channel.estimate_error
        """E|h − ĥ|², at each antenna."""

    def coefficients(
        self,
        device: ArrayLike,
        station: ArrayLike,
        round: int,
        block: ArrayLike,
        time_s: ArrayLike,
        antenna: int = 0,
    ) -> tuple[Array, Array]:
        """The fade h at one antenna, and its MMSE estimate ĥ, whose error is independent of ĥ."""
        device, link = _key(device, station)
        if self._channel.doppler_hz:
            scatter = clarke(self._seed, device, link, self._channel.doppler_hz, time_s, antenna)
        else:
            scatter = complex_normal(self._seed, Purpose.FADING, device, round, link + block, antenna)
        estimate = scatter
        if error := self._channel.estimate_error:
            noise = complex_normal(self._seed, Purpose.ESTIMATE, device, round, link + block, antenna)
            estimate = (1 - error) * scatter + np.sqrt(error * (1 - error)) * noise
        direct, spread = np.sqrt(1 - self.scattered_share), np.sqrt(self.scattered_share)
        if antenna and direct:  # antennas stand in a line, half a wavelength apart
            bearing = np.pi * uniform(self._seed, Purpose.BEARING, device, 0, link)
            direct = direct * np.exp(1j * np.pi * antenna * np.cos(bearing))
        return direct + spread * scatter, direct + spread * estimate

    def downlink_power(self, device: ArrayLike, round: int, block: int = 0) -> FloatArray:
        """|h|² of a broadcast at each device. It has the uplink's distribution, and is independent of it."""
        scatter = complex_normal(self._seed, Purpose.DOWNLINK_FADING, device, round, block)
        fade = np.sqrt(1 - self.scattered_share) + np.sqrt(self.scattered_share) * scatter
        return np.asarray(np.abs(fade) ** 2)

    def vectors(
        self, device: ArrayLike, station: ArrayLike, round: int, block: ArrayLike, time_s: ArrayLike
    ) -> tuple[Array, Array]:
        """h and ĥ, with a last axis for the antennas."""
        antennas = range(self._channel.antennas)
        each = [self.coefficients(device, station, round, block, time_s, n) for n in antennas]
        fades, estimates = zip(*each, strict=True)
        return np.stack(fades, axis=-1), np.stack(estimates, axis=-1)

    def state(
        self, device: ArrayLike, station: ArrayLike, round: int, block: ArrayLike, time_s: ArrayLike
    ) -> tuple[FloatArray, FloatArray]:
        """‖ĥ‖², and Re(ĥᴴh)/‖ĥ‖², which multiplies a signal after maximal-ratio combining with the estimate."""
        channel = self._channel
        if channel.fading == "rayleigh" and not channel.doppler_hz and not channel.estimate_error:
            # The same draws as `coefficients` makes, without the phases that combining removes.
            device, link = _key(device, station)
            power = -np.log(uniform(self._seed, Purpose.FADING, device, round, link + block))
            for antenna in range(1, channel.antennas):
                power -= np.log(uniform(self._seed, Purpose.FADING, device, round, link + block, 2 * antenna))
            return power, np.ones(power.shape)
        fade, estimate = self.vectors(device, station, round, block, time_s)
        each = estimate.real**2 + estimate.imag**2
        power = each.sum(axis=-1)
        if not self.error_power:
            return power, np.ones(power.shape)
        return power, ((fade / estimate).real * (each / power[..., None])).sum(axis=-1)
