"""The weighted mean, and what any rule gets: an iterator of `Update`, never empty, in device order."""

from collections.abc import Iterator

from airloom_core.arrays import Float32Array
from airloom_core.needs import declares
from ap_server.engine.decoding import Update


@declares()
def mean(updates: Iterator[Update]) -> Float32Array:
    """Holds one update at a time."""
    _, values, total_weight = next(updates)
    total = values * total_weight
    del values
    for _, values, weight in updates:
        total += values * weight
        total_weight += weight
        del values
    total /= total_weight
    return total
