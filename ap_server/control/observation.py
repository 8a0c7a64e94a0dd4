"""What a controller knows when it decides a round."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from airloom_core.arrays import FloatArray, IntArray
from airloom_core.channel.digital import Modulation, outage
from airloom_core.errors import BadInput
from airloom_core.randomness import Purpose, generator
from ap_server.engine.meter import Outcome

LOOKED_UP = ("xy_m", "mean_snr", "snr", "downlink_s")
"""What is worked out only if a policy asks for it."""


@dataclass(frozen=True)
class Observation:
    """All that a controller may know at the start of a round.

    Arrays other than `devices` and `uav_m` have an entry for every device of the scenario, and are read-only.
    """

    round: int
    """Counted from 1."""
    time_s: float
    """The virtual time at which the round starts."""
    devices: IntArray
    """The available devices: in reach, online, and with some battery left."""
    count: int
    """How many a scheduler would pick: `scheduling.per_round`, or half of all, and no more than are available."""
    places: int
    """How many devices can be given orders. Of more, the first that the orders name are taken."""
    decision: int
    """With `training.buffer`, a controller is asked many times in a round, and this counts them from 0."""
    total_bandwidth_hz: float
    """The band that the round's devices share."""
    divides_band: bool
    """Whether devices send side by side, so that their bands add up. Otherwise each may have the whole band."""
    noise_w_per_hz: float
    """The power spectral density of the noise at a receiver."""
    snr_gap: float
    """Linear. A digital upload goes at log₂(1 + SNR/gap) bits a second and hertz, up to the next value."""
    max_bits_per_s_per_hz: float
    """The cap on the spectral efficiency of a digital upload."""
    interference_w: FloatArray
    """What other cells put on each resource block. It is empty unless the uplink has resource blocks."""
    min_sinr: float
    """Linear. An upload on a resource block is lost if its SINR is below this."""
    scattered_share: float
    """The share of the mean gain that fades: 1 for Rayleigh fading, 1/(1 + K) for Rician, and 0 for none."""
    antennas: int
    """The number at each station. `gain` is for one antenna, and combining multiplies it by this number."""
    payload_bits: int
    """What a device uploads in a round."""
    samples: IntArray
    """The size of each device's data set."""
    gain: FloatArray
    """The mean power gain now, with a row for each station. It is 0 where a station is out of reach."""
    station: IntArray
    """Where each device sends unless its orders say otherwise."""
    max_power_w: FloatArray
    """The highest transmit power that a device can be ordered."""
    max_cpu_hz: FloatArray
    """The highest CPU frequency that a device can be ordered."""
    cycles_per_sample: FloatArray
    """The CPU cycles that one sample takes in one local step."""
    kappa: FloatArray
    """The effective capacitance κ: a cycle at frequency f costs κf² joules."""
    battery_j: FloatArray
    """Infinite for a device without a battery."""
    local_steps: IntArray
    """The local steps that each device takes unless its orders say otherwise."""
    samples_per_round: IntArray
    """How many samples each device processes in those steps."""
    samples_per_step: IntArray
    """How many more it processes for each further step."""
    uav_m: FloatArray
    """The [x, y] of each UAV."""
    last: Outcome | None
    """The last round's outcome; None in the first round."""
    seed: int
    """The scenario's seed."""
    _look_up: Mapping[str, Callable[["Observation"], FloatArray]] = field(repr=False)

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator for your own random choices. It depends only on the seed, the round and `decision`."""
        return generator(self.seed, Purpose.CONTROL, 0, self.round, self.decision)

    @cached_property
    def xy_m(self) -> FloatArray:
        """The [x, y] of each device. It is NaN for a device whose vehicle is not on the map."""
        return self._look_up["xy_m"](self)

    @cached_property
    def mean_snr(self) -> FloatArray:
        """Linear and without fading: to the device's own `station`, at full power and on an equal share of the band."""
        return self._look_up["mean_snr"](self)

    @cached_property
    def snr(self) -> FloatArray:
        """The same with the fade, as it will be when the device has computed at full speed and is ready to send."""
        return self._look_up["snr"](self)

    @cached_property
    def downlink_s(self) -> FloatArray:
        """How long the model's broadcast would take if this device were the weakest that it had to reach."""
        return self._look_up["downlink_s"](self)

    @property
    def own_gain(self) -> FloatArray:
        """The gain to each device's own `station`."""
        return self.gain[self.station, np.arange(len(self.station))]

    @property
    def combined_gain(self) -> FloatArray:
        """`own_gain` after the station has combined its antennas."""
        return self.antennas * self.own_gain

    def cycles(self, local_steps: ArrayLike | None = None) -> FloatArray:
        """What a round of this many steps takes of each device's processor."""
        further = 0 if local_steps is None else np.subtract(local_steps, self.local_steps)
        return np.asarray(self.cycles_per_sample * (self.samples_per_round + further * self.samples_per_step))

    def compute_s(self, cpu_hz: ArrayLike | None = None, local_steps: ArrayLike | None = None) -> FloatArray:
        """How long each device would compute; by default at full speed."""
        return np.asarray(
            self.cycles(local_steps) / (self.max_cpu_hz if cpu_hz is None else np.asarray(cpu_hz))
        )

    def upload_s(self, bandwidth_hz: ArrayLike, power_w: ArrayLike | None = None) -> FloatArray:
        """How long each device's digital upload would take at its mean gain; by default at full power."""
        band_hz = np.asarray(bandwidth_hz)
        power = self.max_power_w if power_w is None else np.asarray(power_w)
        return self._airtime_s(band_hz, power * self.combined_gain / (self.noise_w_per_hz * band_hz))

    @property
    def block_hz(self) -> float:
        """The band of one resource block."""
        if not self.interference_w.size:
            raise BadInput('control.policy: the uplink has no resource blocks; set channel.access = "blocks"')
        return self.total_bandwidth_hz / len(self.interference_w)

    def block_sinr(self, power_w: ArrayLike | None = None) -> FloatArray:
        """(devices, blocks): the SINR without fading of each device alone on each block; by default at full power.

        `power_w` is one number, one for each device, or one for each device and block.
        """
        power = self.max_power_w if power_w is None else np.asarray(power_w)
        received_w = (power if power.ndim == 2 else power[..., None]) * self.combined_gain[:, None]
        return np.asarray(received_w / (self.noise_w_per_hz * self.block_hz + self.interference_w))

    def block_upload_s(self, power_w: ArrayLike | None = None) -> FloatArray:
        """(devices, blocks): how long it takes to send the upload once."""
        return self._airtime_s(self.block_hz, self.block_sinr(power_w))

    def block_loss(self, power_w: ArrayLike | None = None) -> FloatArray:
        """(devices, blocks): the chance that the upload is lost, each time that it is sent."""
        return outage(self.block_sinr(power_w), self.min_sinr, self.scattered_share, self.antennas)

    def _airtime_s(self, band_hz: FloatArray | float, snr: FloatArray) -> FloatArray:
        usable = Modulation(self.snr_gap, self.max_bits_per_s_per_hz).usable(snr)
        with np.errstate(divide="ignore"):
            return np.asarray(self.payload_bits / (band_hz * np.log1p(usable) / np.log(2)))

    def best(self, scores: ArrayLike, count: int | None = None) -> IntArray:
        """The available devices with the highest scores, `self.count` by default. Ties are drawn by lot."""
        return highest(scores, self.devices, self.count if count is None else count, self.rng)


def highest(scores: ArrayLike, devices: IntArray, count: int, rng: np.random.Generator) -> IntArray:
    shuffled = rng.permutation(devices)
    return shuffled[np.argsort(-np.asarray(scores, float)[shuffled], kind="stable")[:count]]
