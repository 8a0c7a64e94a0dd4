"""Devices that come and go."""

import numpy as np

from airloom_core.arrays import FloatArray, IntArray
from airloom_core.randomness import Purpose, uniform


class Availability:
    """In every period of `online_s + offline_s`, a device is away once, for `offline_s`, from a random moment.

    Each device's periods have a random phase, so an answer needs no history.
    """

    def __init__(self, seed: int, count: int, online_s: float, offline_s: float) -> None:
        self._seed, self._online_s, self._offline_s = seed, online_s, offline_s
        self._period_s = online_s + offline_s
        self._phase_s = self._period_s * uniform(seed, Purpose.AVAILABILITY, np.arange(count))

    def leaves_s(self, devices: IntArray, time_s: FloatArray) -> FloatArray:
        """When each device next goes away; `time_s` itself if it is away then."""
        period = ((time_s + self._phase_s[devices]) // self._period_s).astype(np.int64)
        this_s, next_s = self._away_from_s(devices, period), self._away_from_s(devices, period + 1)
        return np.where(time_s < this_s + self._offline_s, np.maximum(this_s, time_s), next_s)

    def _away_from_s(self, devices: IntArray, period: IntArray) -> FloatArray:
        within_s = self._online_s * uniform(self._seed, Purpose.AVAILABILITY, devices, block=period, draw=1)
        return period * self._period_s - self._phase_s[devices] + within_s
