"""The channel as the AP knows it: mean gains from the world, fades, noise and delays."""

import numpy as np
from numpy.typing import ArrayLike

from airloom_core.arrays import Array, FloatArray
from airloom_core.channel.delay import steady_delays_s
from airloom_core.channel.fading import Fading
from airloom_core.randomness import Purpose, uniform
from airloom_core.scenario.schema import Scenario
from airloom_core.world.world import World


class Air:
    """`transfers` are rows of `links.transfers.TRANSFER`. A time is one for all of them, or one for each."""

    def __init__(self, scenario: Scenario, world: World) -> None:
        self.world = world
        self.fading = Fading(scenario.channel, scenario.seed)
        self.noise_w_per_hz = scenario.channel.noise_w_per_hz
        self._scenario = scenario
        self.seed = scenario.seed

    @property
    def ignores_time(self) -> bool:
        """Whether a transfer meets the same channel whenever it starts."""
        return self.world.is_steady and not self._scenario.channel.doppler_hz

    def gain(self, transfers: Array, time_s: ArrayLike) -> FloatArray:
        """The mean power gain of each transfer's first hop, to one antenna."""
        return self.world.gain_and_distance(transfers["device"], transfers["station"], time_s)[0]

    def mean_snr(self, transfers: Array, time_s: ArrayLike) -> FloatArray:
        """ρ: power × mean gain ÷ the noise in the transfer's band."""
        noise_w = self.noise_w_per_hz * transfers["bandwidth_hz"]
        return np.asarray(transfers["power_w"] * self.gain(transfers, time_s) / noise_w)

    def fade(self, transfers: Array, round: int, time_s: ArrayLike) -> tuple[FloatArray, FloatArray]:
        """‖ĥ‖² in each transfer's slot, and what combining with that estimate multiplies the values by."""
        return self.fading.state(transfers["device"], transfers["station"], round, transfers["slot"], time_s)

    def channels(self, transfers: Array, round: int, time_s: ArrayLike) -> tuple[Array, Array]:
        """The true and the estimated √(mean gain) × fade, a row for each transfer and a column for each antenna."""
        amplitude = np.sqrt(self.gain(transfers, time_s))[:, None]
        fade, estimate = self.fading.vectors(
            transfers["device"], transfers["station"], round, transfers["slot"], time_s
        )
        return amplitude * fade, amplitude * estimate

    def delay_s(self, transfers: Array, round: int, time_s: ArrayLike) -> FloatArray:
        """The time from the end of each transfer to its arrival at the AP."""
        delay_s = self.steady_delay_s(transfers, time_s)
        if jitter_s := self._scenario.channel.jitter_s:
            draws = uniform(
                self._scenario.seed, Purpose.JITTER, transfers["device"], round, transfers["slot"]
            )
            delay_s += jitter_s * draws
        return delay_s

    def steady_delay_s(self, transfers: Array, time_s: ArrayLike) -> FloatArray:
        distance_m = self.world.gain_and_distance(transfers["device"], transfers["station"], time_s)[1]
        return steady_delays_s(self._scenario, transfers["station"], distance_m)
