"""Virtual time."""

import threading
import time
from dataclasses import dataclass, field

import numpy as np

from airloom_core.arrays import FloatArray, IntArray


@dataclass
class EventQueue:
    """The clock, and the times at which the AP will hear from devices. Ties go to the lower device number."""

    now_s: float = 0.0
    times_s: FloatArray = field(default_factory=lambda: np.zeros(0))
    devices: IntArray = field(default_factory=lambda: np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.devices)

    def push(self, times_s: FloatArray, devices: IntArray) -> None:
        if len(self):
            times_s, devices = np.append(self.times_s, times_s), np.append(self.devices, devices)
        order = np.lexsort((devices, times_s))
        self.times_s, self.devices = times_s[order], devices[order]

    def pop(self, count: int | None = None) -> IntArray:
        """Wait for the next `count` events, or for all, and give their devices."""
        count = len(self) if count is None else count
        times_s, self.times_s = self.times_s[:count], self.times_s[count:]
        devices, self.devices = self.devices[:count], self.devices[count:]
        if len(times_s):
            self.wait_until(float(times_s[-1]))
        return devices

    def clear(self) -> None:
        """Stop waiting for the events that are left."""
        self.times_s, self.devices = self.times_s[:0], self.devices[:0]

    def wait_until(self, time_s: float) -> None:
        self.now_s = max(self.now_s, time_s)


class Pacer:
    """Holds a run back, so that virtual time passes `speed` times as fast as wall time."""

    def __init__(self, speed: float, now_s: float, stop: threading.Event) -> None:
        self._speed, self._stop = speed, stop
        self._origin = time.monotonic() - now_s / speed

    def wait_until(self, virtual_s: float) -> None:
        self._stop.wait(max(0.0, self._origin + virtual_s / self._speed - time.monotonic()))
