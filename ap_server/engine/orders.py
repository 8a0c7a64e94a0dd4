"""What a controller decides for a round."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from airloom_core.arrays import BoolArray, IntArray

PER_DEVICE = ("bandwidth_hz", "power_w", "cpu_hz", "local_steps", "station", "block", "weight")


@dataclass(frozen=True)
class Orders:
    """Who sends in a round, and how. Whatever is left out is filled in as the scenario says.

    Each of `bandwidth_hz` to `station`, `weight` and `block` is one number, or one for each of `devices` in that order.
    """

    devices: Any = None
    """Numbers out of `Observation.devices`, or a mask with an entry for every device."""
    bandwidth_hz: Any = None
    power_w: Any = None
    cpu_hz: Any = None
    local_steps: Any = None
    station: Any = None
    """0 for the base station, 1 for the first UAV, and so on."""
    uav_m: Any = None
    """The [x, y] that each UAV flies towards."""
    weight: Any = None
    """Each device's weight in the average of the updates, which is taken over those that arrive."""
    limit_s: float | None = None
    """The longest that the round may last. Uploads that are not through by then are lost."""
    keep: int | None = None
    """End the round as soon as this many updates have arrived, and cut the others off."""
    log: Mapping[str, float | str | None] = field(default_factory=dict)
    """Figures of your own. Each becomes a column of rounds.csv."""
    block: Any = None
    """The resource block to send on, counted from 0. Devices that share one interfere with each other."""

    def only(self, which: BoolArray | IntArray) -> Self:
        """These orders for some of their devices, chosen by a mask or by their places in `devices`."""
        given = {name: getattr(self, name) for name in ("devices", *PER_DEVICE)}
        kept: dict[str, Any] = {
            name: each[which] for name, each in given.items() if isinstance(each, np.ndarray)
        }
        return replace(self, **kept)
