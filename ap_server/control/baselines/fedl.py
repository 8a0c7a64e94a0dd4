"""FEDL (Tran et al., 2019): the CPU speeds, powers and local accuracy with the least energy plus priced time."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import lambertw

from airloom_core.arrays import FloatArray
from airloom_core.needs import Feature, declares
from ap_server.control.baselines.common import asked, first_root
from ap_server.control.observation import Observation
from ap_server.engine.orders import Orders

_LEAST_POWER_SHARE = 0.2  # the paper's powers are 0.2 to 1 W

Bounds = tuple[FloatArray, FloatArray]


class Stage(NamedTuple):
    """The plan for computing, or for uploading."""

    setting: FloatArray
    """Each device's CPU speed, or its power."""
    time_s: float
    energy_j: float


@declares(needs=[Feature.BITS, Feature.SYNCHRONOUS_ROUNDS])
def fedl(
    seen: Observation,
    price_of_time_w: float = 1.0,
    min_cpu_hz: float = 3e8,
    min_power_w: float | None = None,
    candidates: int | None = None,
) -> Orders:
    """The paper's unit of local work, of which a device does ln(1/θ), is a round of the scenario's steps."""
    if not (devices := asked(seen, candidates)).size:
        return Orders(devices)
    most_hz = seen.max_cpu_hz[devices]
    most_w = seen.max_power_w[devices]
    speeds_hz = np.minimum(min_cpu_hz, most_hz), most_hz
    band_hz = seen.total_bandwidth_hz / (len(devices) if seen.divides_band else 1)
    noise_w = seen.noise_w_per_hz * band_hz * seen.snr_gap / seen.combined_gain[devices]
    useful_w = np.minimum(most_w, noise_w * (2**seen.max_bits_per_s_per_hz - 1))
    powers_w = np.minimum(min_power_w or _LEAST_POWER_SHARE * most_w, useful_w), useful_w
    nats_per_hz = seen.payload_bits * math.log(2) / band_hz
    cpu = plan_computing(seen.cycles()[devices], seen.kappa[devices], speeds_hz, price_of_time_w)
    radio = plan_uploads(nats_per_hz, noise_w, powers_w, price_of_time_w, in_turn=not seen.divides_band)
    theta = local_accuracy(cpu, radio, price_of_time_w)
    steps = np.maximum(np.round(seen.local_steps[devices] * -math.log(theta)), 1)
    return Orders(devices, band_hz, radio.setting, cpu.setting, steps, log={"theta": theta})


def plan_computing(cycles: FloatArray, kappa: FloatArray, speeds_hz: Bounds, price_w: float) -> Stage:
    """Each device runs just fast enough to end with the others. `kappa` is the paper's α/2."""
    slowest_s, fastest_s = cycles / speeds_hz[0], cycles / speeds_hz[1]

    def slope_w(time_s: float) -> float:
        return float(price_w - (2 * kappa * (cycles / time_s) ** 3)[slowest_s > time_s].sum())

    time_s = first_root(slope_w, fastest_s.max(), slowest_s.max())
    cpu_hz = np.clip(cycles / time_s, *speeds_hz)
    return Stage(cpu_hz, time_s, float((kappa * cycles * cpu_hz**2).sum()))


def plan_uploads(
    nats_per_hz: float, noise_w: FloatArray, powers_w: Bounds, price_w: float, *, in_turn: bool
) -> Stage:
    """`noise_w` is the noise over the gain. Side by side, which the paper lacks, only the last end has a price."""
    slowest_s, fastest_s = (nats_per_hz / np.log1p(power_w / noise_w) for power_w in powers_w)

    def slope_w(time_s: float) -> float:
        rate = nats_per_hz / time_s
        return float(price_w + noise_w[slowest_s > time_s].sum() * (np.expm1(rate) - rate * np.exp(rate)))

    if in_turn:
        above_branch_point = np.maximum(price_w / noise_w, 1e-12)
        best_s = nats_per_hz / (1 + lambertw((above_branch_point - 1) / math.e).real)
    else:
        best_s = first_root(slope_w, fastest_s.max(), slowest_s.max())
    times_s = np.clip(best_s, fastest_s, slowest_s)
    power_w = np.clip(noise_w * np.expm1(nats_per_hz / times_s), *powers_w)
    return Stage(power_w, float(times_s.sum() if in_turn else times_s.max()), float(power_w @ times_s))


def local_accuracy(cpu: Stage, radio: Stage, price_w: float) -> float:
    """The θ for which ln θ + 1/θ − 1 is the cost of the uploads over that of a unit of computing."""
    ratio = (radio.energy_j + price_w * radio.time_s) / (cpu.energy_j + price_w * cpu.time_s)
    return 1 / first_root(lambda inverse: inverse - math.log(inverse) - 1 - ratio, 1, 2 * (1 + ratio))
