"""The median of each coordinate. Every device counts once, whatever size it claims.

Yin et al., "Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates", 2018.
"""

from collections.abc import Iterator

from airloom_core.arrays import Float32Array
from airloom_core.needs import Feature, declares
from ap_server.control.aggregation.trimmed_mean import trimmed_mean
from ap_server.engine.decoding import Update


@declares(needs=[Feature.SINGLE_UPDATES, Feature.DENSE_UPDATES], removes=[Feature.MEAN_BY_SIZE])
def median(updates: Iterator[Update]) -> Float32Array:
    """Trimming all that can be trimmed leaves the middle value, or the middle two."""
    return trimmed_mean(updates, trim=0.5)
