"""The weighted mean, and what any rule gets: an iterator of `Update`, never empty, in device order."""

from collections.abc import Iterator
from typing import NamedTuple

from airloom_core.arrays import Float32Array


class Update(NamedTuple):
    """A device's change to the model, as the AP received it."""

    device: int
    """-1 for a sum over the air."""
    values: Float32Array
    weight: float
    """Above 0, and not normalised."""


def mean(updates: Iterator[Update]) -> Float32Array:
    """Holds one update at a time."""
    _, values, total_weight = next(updates)
    total = values * total_weight
    for _, values, weight in updates:
        total += values * weight
        total_weight += weight
    total /= total_weight
    return total
