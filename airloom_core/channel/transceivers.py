"""Transceivers for a sum over the air: from complex channels to transmit scales, a combiner and a receive scale.

Sender k has a real signal x_k of unit power, and the receiver's estimate of Σ amplitude_k·x_k is

    receive · Re(combinerᴴ · (Σ channel_k · transmit_k · x_k + z)),  with z ~ CN(0, I).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.channel.aircomp import invert_channels, least_error_powers
from airloom_core.channel.max_min import max_min_combiner


@dataclass(frozen=True)
class Senders:
    """The devices that are to send in one sum. Arrays have an entry or a row for each."""

    round: int
    payload: str
    """`update` or `gradient`."""
    devices: IntArray
    channels: Array
    """Complex, with a column for each antenna: the estimated channel × √(full power ÷ noise power)."""
    weights: FloatArray
    """The senders' weights in the average. They add up to 1."""
    scales: FloatArray
    """The root mean square of each payload."""
    power_w: FloatArray
    """Full power: the device's limit, or what its orders say."""
    rng: np.random.Generator
    """Keyed by the seed and the round."""

    @property
    def amplitudes(self) -> FloatArray:
        """What each signal should be multiplied by, for the sum to be the weighted average."""
        return self.weights * self.scales


class Design(NamedTuple):
    """What a transceiver decides."""

    transmit: Array
    """Complex, for each sender. Its squared magnitude is the share of full power, so at most 1. At 0 the device
    stays silent, and the average is taken over the others."""
    combiner: Array
    """Complex, for each antenna."""
    receive: float


Transceiver = Callable[[Senders], Design]
PowerRule = Callable[[FloatArray, FloatArray], tuple[float, FloatArray]]


def inversion(senders: Senders) -> Design:
    """Every signal arrives with exactly its amplitude, and the weakest sender sets the noise."""
    return _aligned(senders, senders.amplitudes, invert_channels)


def optimal(senders: Senders) -> Design:
    """The least mean squared error for independent signals: weak senders fall short, and the noise is lower."""
    return _aligned(senders, senders.amplitudes, least_error_powers)


class FixedGain:
    """Inversion that is set up for payloads of one fixed size, so the noise does not shrink with the updates.

    It is the baseline of Sery, Shlezinger, Cohen and Eldar, "Over-the-Air Federated Learning from Heterogeneous
    Data", 2021. A larger payload would pass the power limit, so it is scaled down to that size.
    """

    remembers = ("first_scales",)

    def __init__(self, update_scale: float | None = None) -> None:
        self._scale = update_scale
        self.first_scales: dict[str, float] = {}

    def __call__(self, senders: Senders) -> Design:
        if not self.first_scales.get(senders.payload):
            self.first_scales[senders.payload] = float(senders.scales.max())
        if not (scale := self._scale or self.first_scales[senders.payload]):
            return inversion(senders)
        design = _aligned(senders, senders.weights * scale, invert_channels)
        return design._replace(transmit=design.transmit * np.minimum(senders.scales / scale, 1.0))


def _aligned(senders: Senders, amplitudes: FloatArray, rule: PowerRule) -> Design:
    """The max-min combiner leaves each sender a scalar channel, whose phase the sender undoes."""
    wanted = amplitudes > 0
    combiner = max_min_combiner(senders.channels[wanted] / amplitudes[wanted, None], senders.rng)
    scalar = senders.channels @ combiner.conj()
    inverse_variance, share = rule(amplitudes, np.where(wanted, 2 * np.abs(scalar) ** 2, 1.0))
    return Design(np.sqrt(share) * np.exp(-1j * np.angle(scalar)), combiner, (2 / inverse_variance) ** 0.5)


class DesignResult(NamedTuple):
    """What a design achieves over the true channels. Arrays have an entry for each sender."""

    gain: FloatArray
    """What its signal is multiplied by."""
    variance: float
    """The variance of the noise on each value of the sum."""
    power_share: FloatArray
    best_snr: FloatArray
    """The SNR at which the receiver could hear it with the best combiner, if it knew the others' signals."""


def reception(design: Design, channels: Array) -> DesignResult:
    transmit, combiner, receive = design
    power_share = np.minimum(np.abs(transmit) ** 2, 1.0)
    return DesignResult(
        receive * (channels @ combiner.conj() * transmit).real,
        float(receive**2 * np.vdot(combiner, combiner).real / 2),
        power_share,
        2 * power_share * np.square(np.abs(channels)).sum(axis=1),
    )
