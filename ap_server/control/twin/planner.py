"""From what the AP knows at the start of a round to the energy problem that a controller is given."""

import math

import numpy as np

from airloom_core.arrays import FloatArray
from airloom_core.channel.delay import steady_delays_s
from airloom_core.channel.digital import HOPELESS_BITS_PER_S_PER_HZ
from airloom_core.channel.fading import rician_k
from airloom_core.scenario.radio import Channel
from airloom_core.scenario.schema import Scenario
from ap_server.control.observation import Observation
from ap_server.control.twin.situation import History, Situation
from ap_server.energy import Problem
from ap_server.energy.problem import SMALLEST
from ap_server.energy.split import cheapest_split, flat_out_split
from ap_server.engine.context import Context
from ap_server.engine.orders import Orders
from ap_server.engine.workload import Workload

RESERVE = 0.02
"""The share of the deadline that is kept back where airtime is random."""
RESERVE_FADES = 5
"""The least that is kept back under fading, in coherence times, as long as that is under a fifth of it."""


def fading_discount(channel: Channel) -> float:
    """exp(E ln‖ĥ‖²). At the path gain times this, Shannon's rate bounds the mean rate from below."""
    antennas = channel.antennas
    if channel.fading == "none":
        return float(antennas)
    if channel.fading == "rayleigh":
        digamma = sum(1 / n for n in range(1, antennas)) - np.euler_gamma
        return math.exp(digamma) * (1 - channel.estimate_error)
    from scipy.special import exp1

    k_factor = rician_k(channel)
    ratio = k_factor / (1 - channel.estimate_error)
    if antennas == 1:
        return float(k_factor / (1 + k_factor) * math.exp(exp1(ratio)))
    from scipy.integrate import quad

    def frullani(log_t: float) -> float:
        """E ln x = ∫(e^−t − E e^−tx) d(ln t), here for x = ‖ĥ‖² over its mean."""
        t = math.exp(log_t)
        scattered = t / (antennas * (1 + ratio))
        exponent = -antennas * (math.log1p(scattered) + ratio * scattered / (1 + scattered))
        return math.exp(-t) - math.exp(exponent)

    mean = antennas * (k_factor + 1 - channel.estimate_error) / (1 + k_factor)
    return float(mean * math.exp(quad(frullani, -15, 15)[0]))


def reserve_s(scenario: Scenario, deadline_s: float, gains_change: bool) -> float:
    channel = scenario.channel
    if scenario.twin.reserve is not None:
        return scenario.twin.reserve * deadline_s
    if channel.fading != "none":
        return max(RESERVE * deadline_s, min(RESERVE_FADES * channel.coherence_s, deadline_s / 5))
    return (
        RESERVE * deadline_s
        if gains_change or channel.packet_error_rate or scenario.faults.stragglers
        else 0.0
    )


class Planner:
    def __init__(self, context: Context, workload: Workload, deadline_s: float) -> None:
        self._scenario = context.scenario
        self._world = context.world
        self._deadline_s = deadline_s
        self._backhaul = context.backhaul
        self._values = workload.values * (1 + workload.exchanges_gradients)
        self._batch = workload.samples_per_step
        self._beyond_batch = (context.samples - self._batch) * workload.exchanges_gradients
        """A gradient is of the whole shard."""
        self._sends_early = workload.exchanges_gradients
        self._discount = fading_discount(self._scenario.channel)
        self.reserve_s = reserve_s(self._scenario, deadline_s, not context.world.is_steady)

    def gains(self, seen: Observation, round_s: float) -> FloatArray:
        """(S, K): the gains to plan on, 0 where a route is closed or hopeless even at full power.

        They are the mean in dB over the part of a round of `round_s` in which vehicles send, with every vehicle
        keeping its present speed and direction.
        """
        scenario, method = self._scenario, self._scenario.twin.method
        gains = np.zeros((max(len(seen.gain), 2), len(seen.samples)))
        gains[: len(seen.gain)] = seen.gain
        if not self._world.is_steady:
            early, late = (
                self._world.gain_ahead(seen.time_s, share * round_s)[: len(gains)]
                for share in ((0.2, 0.8) if self._sends_early else (0.6, 0.9))
            )
            gains = np.sqrt(early * late) * (gains > 0)
        gains *= self._discount / seen.snr_gap * (seen.battery_j > 0)
        channel = scenario.channel
        band_hz = min(channel.bandwidth_hz, (channel.total_bandwidth_hz or math.inf) / len(seen.samples))
        snr = gains * seen.max_power_w / (seen.noise_w_per_hz * band_hz)
        gains[(snr < 2**HOPELESS_BITS_PER_S_PER_HZ - 1) | (gains < SMALLEST)] = 0
        gains[0] *= method != "uav_only"
        if (places := scenario.twin.max_relayed) is not None:  # those with no other route take turns
            dependent = np.flatnonzero((gains[0] == 0) & gains.any(axis=0))
            gains[1:, np.roll(dependent, -places * seen.round)[places:]] = 0
        return np.asarray(gains)

    def _backhaul_s(self, seen: Observation, gains: FloatArray) -> FloatArray:
        """For each UAV. A plan has its vehicles end together, so the last upload waits for all the others.

        The vehicles that hear a UAV best are expected to use it.
        """
        if self._scenario.relays_aggregate:
            return self._backhaul.airtime_s(seen.round, seen.time_s, 32 * self._values)
        users = np.bincount(gains.argmax(axis=0), minlength=len(gains))[1:]
        users = np.maximum(np.minimum(users, self._scenario.twin.max_relayed or math.inf), 1)
        return np.asarray(users * self._backhaul.airtime_s(seen.round, seen.time_s, seen.payload_bits))

    def situation(self, seen: Observation, orders: Orders, gains: FloatArray, history: History) -> Situation:
        """If the orders have no bands, the problem is one of a shared band."""
        scenario, devices = self._scenario, orders.devices
        distance_m = self._world.at(seen.time_s).distance_m[: len(gains), devices]
        delays_s = steady_delays_s(scenario, np.arange(len(gains))[:, None], distance_m)
        if self._backhaul.takes_time:
            delays_s = delays_s + np.append(0, self._backhaul_s(seen, gains[:, devices]))[:, None]
        uavs = 1 if len(gains) == 2 else slice(1, None)
        shared = orders.bandwidth_hz is None
        band_hz = seen.total_bandwidth_hz if shared else orders.bandwidth_hz
        time_left_s = self._deadline_s - seen.time_s
        given = {
            "samples": self._batch[devices],
            "extra_samples": self._beyond_batch[devices],
            "cycles_per_sample": seen.cycles_per_sample[devices],
            "kappa": seen.kappa[devices],
            "f_max_hz": seen.max_cpu_hz[devices],
            "p_max_w": seen.max_power_w[devices],
            "payload_bits": seen.payload_bits / (1 - scenario.channel.packet_error_rate),
            "total_bandwidth_hz" if shared else "bandwidth_hz": band_hz,
            "noise_w": band_hz * seen.noise_w_per_hz,
            "gain_bs": gains[0, devices],
            "gain_uav": gains[uavs, devices],
            "latency_s": delays_s[0] + scenario.channel.jitter_s,
            "relay_delay_s": np.maximum(delays_s[uavs] - delays_s[0], 0),
        }
        if self._world.has_batteries:
            given["battery_j"] = seen.battery_j[devices]
        problem = Problem(
            deadline_s=max(time_left_s - self.reserve_s, SMALLEST),
            a=scenario.twin.a,
            v=scenario.twin.v,
            max_relayed=scenario.twin.max_relayed,
            **{key: np.asarray(value, float) for key, value in given.items()},
        )
        limit_s = scenario.training.round_limit_s or math.inf
        return Situation(
            seen.round,
            devices.copy(),
            problem,
            time_left_s,
            history,
            limit_s * (1 - self.reserve_s / self._deadline_s) * (1 - 1e-9),
            flat_out_split if scenario.twin.method == "max_power" else cheapest_split,
        )
