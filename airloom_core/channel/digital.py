"""The digital uplink: Shannon's rate over a fading channel, and packets that are sent until they arrive."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from airloom_core.arrays import BoolArray, FloatArray, IntArray
from airloom_core.scenario.radio import Channel

HOPELESS_BITS_PER_S_PER_HZ = 0.01
_FIRST_FADES = 16
_GROWTH = 8
_MOST_FADES_AT_ONCE = 1 << 14


class Airtime(NamedTuple):
    seconds: FloatArray
    through: BoolArray
    mean_snr: FloatArray


class Modulation(NamedTuple):
    """What real modulation and coding lose against Shannon's rate."""

    snr_gap: float = 1.0
    max_bits_per_s_per_hz: float = math.inf

    @classmethod
    def of(cls, channel: Channel) -> Self:
        return cls(10 ** (channel.snr_gap_db / 10), channel.max_bits_per_s_per_hz or math.inf)

    def usable(self, snr: FloatArray) -> FloatArray:
        """The SNR at which Shannon's rate equals the real one."""
        if self == SHANNON:
            return snr
        return np.asarray(np.minimum(snr / self.snr_gap, 2**self.max_bits_per_s_per_hz - 1))


SHANNON = Modulation()


def outage(mean_sinr: FloatArray, min_sinr: float, scattered_share: float, antennas: int = 1) -> FloatArray:
    """The chance that a Rician fade takes the SINR below `min_sinr`. Rayleigh's is 1 − exp(−min/mean).

    `mean_sinr` is that of all the antennas combined.
    """
    with np.errstate(divide="ignore"):
        least_fade = min_sinr / mean_sinr
    if scattered_share == 1 and antennas == 1:
        return np.asarray(-np.expm1(-least_fade))
    if scattered_share < 1e-9:
        return np.asarray(least_fade > 1, float)
    from scipy.special import chndtr

    spread = 2 * antennas / scattered_share
    return np.asarray(chndtr(spread * np.minimum(least_fade, 1e3), 2 * antennas, spread - 2 * antennas))


def resent(bits: int, packet_bits: int, error_rate: float, rng: np.random.Generator) -> tuple[int, int]:
    """How many packets, and how many bits, are sent again. The last packet may be short."""
    whole, rest = divmod(bits, packet_bits)
    again = int(rng.negative_binomial(whole, 1 - error_rate)) if whole else 0
    last_again = int(rng.negative_binomial(1, 1 - error_rate)) if rest else 0
    return again + last_again, again * packet_bits + last_again * rest


def steady_airtime(
    bits_per_hz: FloatArray, snr: FloatArray, limit_s: FloatArray, modulation: Modulation = SHANNON
) -> Airtime:
    """Time to send at B·log₂(1 + snr), or `limit_s` if that comes first. Arrays have an entry for each upload."""
    with np.errstate(divide="ignore"):
        seconds = bits_per_hz * math.log(2) / np.log1p(modulation.usable(snr))
    return Airtime(np.minimum(seconds, limit_s), seconds <= limit_s, snr)


def fading_airtime(
    bits_per_hz: FloatArray,
    snr_in: Callable[[IntArray, IntArray], FloatArray],
    coherence_s: float,
    limit_s: FloatArray,
    modulation: Modulation = SHANNON,
    first_fades: int = _FIRST_FADES,
) -> Airtime:
    """The same where the SNR changes every `coherence_s`; `snr_in` gives it for uploads × numbered intervals.

    Fades are drawn in ever longer stretches, which are the same whichever uploads are worked out together.
    """
    left = bits_per_hz * (math.log(2) / coherence_s)  # in nats per hertz, over the length of an interval
    allowed = np.maximum(np.ceil(limit_s / coherence_s), 1)
    seconds = np.full(len(left), np.inf)
    snr_sum = np.zeros(len(left))
    used = np.zeros(len(left))
    sending = np.arange(len(left))
    first = 0
    count = first_fades
    while sending.size:
        intervals = np.arange(first, first + count)
        together = _MOST_FADES_AT_ONCE // count
        for uploads in (sending[start : start + together] for start in range(0, len(sending), together)):
            snr = snr_in(uploads[:, None], intervals)
            rows = np.arange(len(uploads))
            carried = np.log1p(modulation.usable(snr))
            total = carried.cumsum(axis=1)
            unfinished = (total < left[uploads, None]).sum(axis=1)
            last = np.minimum(unfinished, np.minimum(allowed[uploads] - first, count) - 1).astype(np.intp)
            left[uploads] -= total[rows, last]
            snr_sum[uploads] += snr.cumsum(axis=1)[rows, last]
            used[uploads] = first + last + 1
            through = unfinished == last
            done = uploads[through]
            seconds[done] = (used[done] + left[done] / carried[rows, last][through]) * coherence_s
        first = first + count
        count = min(_GROWTH * count, _MOST_FADES_AT_ONCE)
        sending = np.flatnonzero((left > 0) & (allowed > first))
    return Airtime(np.minimum(seconds, limit_s), seconds <= limit_s, snr_sum / used)


def snr_with_estimate(mean_snr: FloatArray, estimate_power: FloatArray, error_power: float) -> FloatArray:
    """What the channel estimate misses counts as noise (Médard, 2000)."""
    return estimate_power * (mean_snr / (1 + mean_snr * error_power))
