"""Equal finish (Shi, Zhou and Niu, 2020): pick quick devices, and share the band so that all end together."""

import math
from functools import partial

import numpy as np
from scipy.special import lambertw

from airloom_core.arrays import FloatArray, IntArray
from airloom_core.needs import Feature, declares
from ap_server.control.baselines.common import asked, at_full_speed, first_root
from ap_server.control.observation import Observation
from ap_server.engine.orders import Orders


def least_band_hz(bits: float, time_s: FloatArray, snr_hz: FloatArray) -> FloatArray:
    """The band that carries `bits` in `time_s`, or infinity if none does. `snr_hz` is p·g/N₀."""
    nats = bits * math.log(2)
    band_hz = np.full(len(time_s), math.inf)
    able = time_s * snr_hz > nats * (1 + 1e-6)  # nearer to Γ = 1, rounding passes W's branch point
    gamma = nats / (time_s * snr_hz)[able]
    band_hz[able] = -nats / (time_s[able] * (lambertw(-gamma * np.exp(-gamma), -1).real + gamma))
    return band_hz


@declares(needs=[Feature.OWN_BANDS, Feature.SYNCHRONOUS_ROUNDS])
def equal_finish(seen: Observation, limit_s: float | None = None, candidates: int | None = None) -> Orders:
    total_hz = seen.total_bandwidth_hz
    compute_s = seen.compute_s()
    snr_hz = seen.max_power_w * seen.combined_gain / (seen.noise_w_per_hz * seen.snr_gap)

    def bands_hz(devices: IntArray, round_s: float) -> FloatArray:
        upload_s = np.maximum(round_s - compute_s[devices], 1e-30)
        at_highest_rate_hz = seen.payload_bits / (upload_s * seen.max_bits_per_s_per_hz)
        return np.maximum(least_band_hz(seen.payload_bits, upload_s, snr_hz[devices]), at_highest_rate_hz)

    def spare(devices: IntArray, count: int, round_s: float) -> float:
        """Above 0 if the band holds the first `count` devices, and the least needy of the others."""
        needed_hz = bands_hz(devices, round_s)
        return float(total_hz / (needed_hz[:count].sum() + needed_hz[count:].min()) - 1)

    devices, count = asked(seen, candidates), 0  # the first `count` are picked
    round_s = float(compute_s[devices].min(initial=math.inf))
    while count < min(seen.count, len(devices)):
        on_equal_shares_s = (compute_s + seen.upload_s(total_hz / (count + 1)))[devices]
        enough_s = on_equal_shares_s[:count].max(initial=on_equal_shares_s[count:].min())
        longer_s = first_root(partial(spare, devices, count), round_s, enough_s)
        needed_hz = bands_hz(devices[count:], longer_s)
        best = count + int(needed_hz.argmin())
        devices[[count, best]] = devices[[best, count]]
        broadcast_s = seen.downlink_s[devices[: count + 1]].max()
        if broadcast_s + longer_s > (limit_s or math.inf) or needed_hz.min() == math.inf:
            break
        count = count + 1
        round_s = longer_s
    if not count:
        return Orders([])
    shares = bands_hz(picked := devices[:count], round_s)
    return at_full_speed(
        seen,
        picked,
        bandwidth_hz=total_hz * shares / shares.sum(),
        log={"planned_s": seen.downlink_s[picked].max() + round_s},
    )
