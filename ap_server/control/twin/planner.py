"""From what the AP knows at the start of a round to the energy problem that a controller is given."""

import math

import numpy as np

from airloom_core.arrays import FloatArray, IntArray
from airloom_core.channel.delay import steady_delays_s
from airloom_core.channel.digital import HOPELESS_BITS_PER_S_PER_HZ
from airloom_core.learning.catalogue import build_algorithm, build_compressor
from airloom_core.randomness import Purpose, generator
from airloom_core.scenario.radio import Channel
from airloom_core.scenario.schema import Scenario
from ap_server.control.twin.situation import History, Situation
from ap_server.energy import Problem
from ap_server.energy.problem import SMALLEST
from ap_server.energy.split import cheapest_split, flat_out_split
from ap_server.loops.federated.round import Round

RESERVE = 0.02
"""The share of the deadline that is kept back where airtime is random."""
RESERVE_FADES = 5
"""The least that is kept back under fading, in coherence times, as long as that is under a fifth of it."""


def fading_discount(channel: Channel) -> float:
    """exp(E ln|ĥ|²). At the path gain times this, Shannon's rate bounds the mean rate from below."""
    if channel.fading == "none":
        return 1.0
    if channel.fading == "rayleigh":
        return math.exp(-np.euler_gamma) * (1 - channel.estimate_error)
    from scipy.special import exp1

    k_factor = 10 ** (channel.rician_k_db / 10)
    return float(k_factor / (1 + k_factor) * math.exp(exp1(k_factor / (1 - channel.estimate_error))))


def reserve_s(scenario: Scenario, deadline_s: float) -> float:
    channel = scenario.channel
    if scenario.twin.reserve is not None:
        return scenario.twin.reserve * deadline_s
    if channel.fading != "none":
        return max(RESERVE * deadline_s, min(RESERVE_FADES * channel.coherence_s, deadline_s / 5))
    return RESERVE * deadline_s if channel.packet_error_rate or scenario.faults.stragglers else 0.0


class Planner:
    def __init__(self, scenario: Scenario, samples: IntArray, values: int, deadline_s: float) -> None:
        self._scenario, self._deadline_s = scenario, deadline_s
        self._batch = np.minimum(samples, scenario.training.batch_size or samples)
        gradients = build_algorithm(scenario).exchanges_gradients
        self._beyond_batch = (samples - self._batch) * gradients  # a gradient is of the whole shard
        self._discount, self._reserve_s = fading_discount(scenario.channel), reserve_s(scenario, deadline_s)
        update_bits = 32 * values
        if compressor := build_compressor(scenario):
            rng = generator(scenario.seed, Purpose.COMPRESSION)
            arrays = compressor.compress(rng.standard_normal(values, np.float32), rng)
            update_bits = 8 * sum(np.asarray(array).nbytes for array in arrays)
        self.gradient_bits = 32 * values * gradients
        self.bits = self.gradient_bits + update_bits
        """What a vehicle uploads in a round."""

    def gains(self, round: Round) -> FloatArray:
        """(2, K): the gains to plan on, 0 where a route is closed or hopeless even at full power."""
        scenario, method = self._scenario, self._scenario.twin.method
        gains = round.paths.links.gain * round.paths.links.present * self._discount
        snr = gains * scenario.devices.power_w / (round.paths.noise_w_per_hz * scenario.channel.bandwidth_hz)
        gains[(snr < 2**HOPELESS_BITS_PER_S_PER_HZ - 1) | (gains < SMALLEST)] = 0
        gains[0] *= method != "uav_only"
        gains[1] *= method != "bs_only" and not round.uav_out
        if (places := scenario.twin.max_relayed) is not None:  # those with no other route take turns
            dependent = np.flatnonzero((gains[0] == 0) & (gains[1] > 0))
            gains[1, np.roll(dependent, -places * round.number)[places:]] = 0
        return np.asarray(gains)

    def situation(self, round: Round, history: History) -> Situation:
        scenario, devices, paths = self._scenario, round.devices, round.paths
        gain_bs, gain_uav = self.gains(round)[:, devices]
        direct_s, relayed_s = steady_delays_s(
            scenario, np.array([[False], [True]]), paths.links.distance_m[:, devices]
        ) * np.ones(len(devices))
        time_left_s = self._deadline_s - round.start_s
        given = {
            "samples": self._batch[devices],
            "extra_samples": self._beyond_batch[devices],
            "cycles_per_sample": scenario.devices.cycles_per_sample,
            "kappa": scenario.devices.kappa,
            "f_max_hz": scenario.devices.cpu_hz,
            "p_max_w": scenario.devices.power_w,
            "payload_bits": self.bits / (1 - scenario.channel.packet_error_rate),
            "bandwidth_hz": paths.bandwidth_hz[devices],
            "noise_w": paths.bandwidth_hz[devices] * paths.noise_w_per_hz,
            "gain_bs": gain_bs,
            "gain_uav": gain_uav,
            "latency_s": direct_s + scenario.channel.jitter_s,
            "relay_delay_s": np.maximum(relayed_s - direct_s, 0),
        }
        problem = Problem(
            deadline_s=max(time_left_s - self._reserve_s, SMALLEST),
            a=scenario.twin.a,
            v=scenario.twin.v,
            max_relayed=scenario.twin.max_relayed,
            **{key: np.asarray(value, float) for key, value in given.items()},
        )
        limit_s = scenario.training.round_limit_s or math.inf
        return Situation(
            round.number,
            devices.copy(),
            problem,
            time_left_s,
            history,
            limit_s * (1 - self._reserve_s / self._deadline_s) * (1 - 1e-9),
            flat_out_split if scenario.twin.method == "max_power" else cheapest_split,
        )
