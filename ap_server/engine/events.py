"""Virtual time."""

import math
import threading
import time
from dataclasses import dataclass, field

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray


@dataclass
class EventQueue:
    """The clock, and the times at which the AP will hear from devices. Ties go to the lower device number."""

    now_s: float = 0.0
    events: Array = field(default_factory=lambda: np.zeros(0, complex))
    """Each is its time plus 1j times its device. NumPy sorts complex numbers by those two, in that order."""

    @property
    def next_s(self) -> float:
        return float(self.events[0].real) if len(self.events) else math.inf

    def push(self, times_s: FloatArray, devices: IntArray) -> None:
        new = np.sort(times_s + 1j * devices)
        self.events = np.insert(self.events, self.events.searchsorted(new), new) if len(self.events) else new

    def peek(self, count: int | None = None) -> tuple[FloatArray, IntArray]:
        """The times and the devices of the next `count` events, or of all."""
        return self.events[:count].real, self.events[:count].imag.astype(np.int64)

    def due(self, time_s: float) -> int:
        """How many events are at `time_s` or before."""
        return int(self.events.searchsorted(complex(time_s, math.inf)))

    def pop(self, count: int | None = None) -> IntArray:
        """Wait for the next `count` events, or for all, and give their devices."""
        times_s, devices = self.peek(count)
        self.events = self.events[len(devices) :]
        if len(devices):
            self.wait_until(float(times_s[-1]))
        return devices

    def clear(self) -> None:
        """Stop waiting for the events that are left."""
        self.events = self.events[:0]

    def wait_until(self, time_s: float) -> None:
        self.now_s = max(self.now_s, time_s)


class Pacer:
    """Holds a run back, so that virtual time passes `speed` times as fast as wall time."""

    def __init__(self, speed: float, now_s: float, stop: threading.Event) -> None:
        self._speed, self._stop = speed, stop
        self._origin = time.monotonic() - now_s / speed

    def wait_until(self, virtual_s: float) -> None:
        self._stop.wait(max(0.0, self._origin + virtual_s / self._speed - time.monotonic()))
