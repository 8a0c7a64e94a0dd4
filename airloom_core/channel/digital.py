"""The digital uplink: Shannon's rate over a fading channel, and packets that are sent until they arrive."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import FloatArray, IntArray

HOPELESS_BITS_PER_S_PER_HZ = 0.01
_MOST_FADES_AT_ONCE = 1 << 14


class Airtime(NamedTuple):
    seconds: float
    through: bool
    mean_snr: float


def resent(bits: int, packet_bits: int, error_rate: float, rng: np.random.Generator) -> tuple[int, int]:
    """How many packets, and how many bits, are sent again. The last packet may be short."""
    whole, rest = divmod(bits, packet_bits)
    again = int(rng.negative_binomial(whole, 1 - error_rate)) if whole else 0
    last_again = int(rng.negative_binomial(1, 1 - error_rate)) if rest else 0
    return again + last_again, again * packet_bits + last_again * rest


def steady_airtime(bits: int, bandwidth_hz: float, snr: float, limit_s: float) -> Airtime:
    """Time to send `bits` at B·log₂(1 + snr), or `limit_s` if that comes first."""
    rate = bandwidth_hz * math.log1p(snr) / math.log(2)
    return Airtime(bits / rate, True, snr) if 0 < bits <= rate * limit_s else Airtime(limit_s, False, snr)


def fading_airtime(
    bits: int,
    bandwidth_hz: float,
    snr_in: Callable[[IntArray], FloatArray],
    coherence_s: float,
    limit_s: float,
) -> Airtime:
    """The same where the SNR changes every `coherence_s`; `snr_in` gives it for numbered intervals."""
    intervals = max(1, math.ceil(limit_s / coherence_s))
    first, count, left, snr_sum = 0, 64, float(bits), 0.0
    while True:
        snr = snr_in(np.arange(first, min(first + count, intervals)))
        carried = np.log1p(snr) * (bandwidth_hz * coherence_s / math.log(2))
        total = np.cumsum(carried)
        last = int(total.searchsorted(left))
        if last < len(snr):
            seconds = float(first + last + 1 - (total[last] - left) / carried[last]) * coherence_s
            mean_snr = (snr_sum + float(snr[: last + 1].sum())) / (first + last + 1)
            return Airtime(min(seconds, limit_s), seconds <= limit_s, mean_snr)
        first, left, snr_sum = first + len(snr), left - total[-1], snr_sum + float(snr.sum())
        if first == intervals:
            return Airtime(limit_s, False, snr_sum / intervals)
        count = min(4 * count, _MOST_FADES_AT_ONCE)


def snr_with_estimate(mean_snr: float, estimate_power: FloatArray, error_power: float) -> FloatArray:
    """What the channel estimate misses counts as noise (Médard, 2000)."""
    return estimate_power * (mean_snr / (1 + mean_snr * error_power))
