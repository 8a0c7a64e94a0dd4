"""Training several devices' small numpy models as one stack. Each gets the bits that it would get alone.

A small step is mostly the interpreter's work, which a stack shares.
"""

from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np

from airloom_core.arrays import Array, Float32Array, IntArray
from airloom_core.datasets.samples import Samples
from airloom_core.learning.model import LocalWork, Model, take_steps

_MOST_DEVICES = 32
_MOST_VALUES = 270_000
"""A stack's weights and features are to stay in the processor's cache."""


def most_together(model: Model, values: int, shard: Samples, work: LocalWork) -> int:
    """A single row would go to other BLAS routines, whose sums may depend on where the row lies in memory."""
    rows = work.batch_rows(shard)
    has_single_row = rows == 1 or (work.by_epochs and len(shard) % rows == 1)
    if work.optimizer or has_single_row or not (shard.is_stored and model.takes_stacks(work.steps, rows)):
        return 1
    return min(_MOST_DEVICES, _MOST_VALUES // (values + rows * shard.width))


def train_together(
    model: Model, weights: Float32Array, shards: Sequence[Samples], works: Sequence[LocalWork]
) -> Float32Array:
    """A row of weights for each device. Their batches must have the same size in every step."""
    stack = weights[None].repeat(len(shards), axis=0)
    return take_steps(model, stack, _batches(shards, works), works[0])


def _batches(shards: Sequence[Samples], works: Sequence[LocalWork]) -> Iterator[tuple[Float32Array, Array]]:
    def stacked(rows_of_each: Sequence[IntArray | slice]) -> tuple[Float32Array, Array]:
        pairs = list(zip(shards, rows_of_each, strict=True))
        labels = np.array([shard.labels[rows] for shard, rows in pairs])
        stored = np.array([shard.stored[rows] for shard, rows in pairs])
        return Samples(stored, labels, shards[0].scale).features(), labels

    if works[0].batch_rows(shards[0]) == len(shards[0]):
        return repeat(stacked([slice(None)] * len(shards)), works[0].steps)
    return map(stacked, zip(*map(LocalWork.draws, works, shards), strict=True))
