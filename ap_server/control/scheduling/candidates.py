"""What a scheduler knows. A scheduler takes `Candidates` and returns the numbers of the devices it picks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from airloom_core.arrays import FloatArray, IntArray
from ap_server.control.observation import highest


@dataclass(frozen=True)
class Candidates:
    """Arrays other than `devices` have an entry for every device, in reach or not."""

    round: int
    """Counted from 1."""
    devices: IntArray
    """The devices in reach."""
    count: int
    """How many to pick: `scheduling.per_round`, or all in reach if they are fewer."""
    samples: IntArray
    mean_snr: FloatArray
    """Linear, without fading."""
    snr: FloatArray
    """Linear, with the fade that the device meets when it has computed and is ready to send."""
    update_norms: Callable[[], FloatArray]
    """Has every device in reach train first, at its cost in time and energy, and gives each update's norm."""
    rng: np.random.Generator
    """Keyed by the seed and the round."""

    def best(self, scores: FloatArray) -> IntArray:
        """The `count` devices in reach with the highest scores; ties are drawn by lot."""
        return highest(scores, self.devices, self.count, self.rng)
