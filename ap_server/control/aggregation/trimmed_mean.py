"""The trimmed mean of each coordinate. Every device counts once, whatever size it claims.

Yin et al., "Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates", 2018.
"""

import math
from collections.abc import Iterator

import numpy as np

from airloom_core.arrays import Float32Array
from airloom_core.needs import Feature, declares
from ap_server.engine.decoding import Update


@declares(needs=[Feature.SINGLE_UPDATES, Feature.DENSE_UPDATES], removes=[Feature.MEAN_BY_SIZE])
def trimmed_mean(updates: Iterator[Update], trim: float) -> Float32Array:
    """Drops ⌈trim·n⌉ of the n values at each end, but never all. Holds all the updates at once."""
    values = np.stack([update.values for update in updates], axis=1)
    values.sort()
    count = values.shape[1]
    dropped = min(math.ceil(round(trim * count, 6)), (count - 1) // 2)
    middle: Float32Array = values[:, dropped : count - dropped].mean(axis=1)
    return middle
