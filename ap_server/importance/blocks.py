"""Criterion 2: sharing a federated round's blocks. A policy takes `Blocks` and returns an `Allocation`."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.needs import Feature, declares

NOBODY = -1
MOST_CONTENDERS = 256


@dataclass(frozen=True)
class Blocks:
    """What a policy knows. Arrays other than `devices` have an entry for every device, scheduled or not."""

    round: int
    """Counted from 1."""
    count: int
    """N. On the analog uplink a block is a time slot; on the digital one, 1/N of the whole band."""
    devices: IntArray
    """The scheduled devices."""
    samples: IntArray
    """D_k."""
    shares_band: bool
    """Whether the uplink is digital, where `snr` and `scales` are not to be had."""
    snr: Callable[..., FloatArray]
    """G_k, linear, in the block of the given number. `snr(block, devices)` gives it for those devices alone."""
    scales: Callable[[], FloatArray]
    """s_k, the root mean square of each update. Asking has every scheduled device train first."""
    rng: np.random.Generator


class Allocation(NamedTuple):
    owners: IntArray
    """The device of each block in turn, or -1. Blocks past its end stay unused."""
    weights: Array
    """Each device's weight in the average, which is renormalised over those that deliver."""


def blocks_by_dataset_size(samples: IntArray, budget: int) -> IntArray:
    """Share blocks in proportion to data-set size (eq. 3). Shares round down, so some may be left over."""
    return samples * budget // int(samples.sum())


def _in_turn(blocks: Blocks) -> IntArray:
    """Fewer blocks than devices: each round goes on where the last left off."""
    turns = (blocks.round - 1) * blocks.count + np.arange(blocks.count)
    return blocks.devices[turns % len(blocks.devices)]


def _by_the_paper(blocks: Blocks, owners: IntArray, weights: Array) -> Allocation:
    """The paper's weights go with its analog copies. Digital updates arrive exactly, and weigh D_k."""
    return Allocation(owners, blocks.samples if blocks.shares_band else weights)


@declares()
def weighted(blocks: Blocks) -> Allocation:
    """Plain FedAvg: device k has blocks k, k + K and so on to itself, and its size as its weight."""
    everyone = len(blocks.samples)
    if blocks.count < everyone:
        return Allocation(equal(blocks).owners, blocks.samples)
    owners = np.full(everyone, NOBODY)
    owners[blocks.devices] = blocks.devices
    return Allocation(np.tile(owners, blocks.count // everyone), blocks.samples)


@declares(needs=[Feature.BLOCKS], removes=[Feature.MEAN_BY_SIZE])
def equal(blocks: Blocks) -> Allocation:
    """N/K blocks each, and equal weights (eq. 2)."""
    each = blocks.count // len(blocks.devices)
    owners = np.tile(blocks.devices, each) if each else _in_turn(blocks)
    return _by_the_paper(blocks, owners, np.ones(len(blocks.samples)))


@declares(needs=[Feature.BLOCKS], removes=[Feature.MEAN_BY_SIZE])
def largest(blocks: Blocks) -> Allocation:
    """All the blocks to the largest data set."""
    device = blocks.devices[blocks.samples[blocks.devices].argmax()]
    return _by_the_paper(blocks, np.full(blocks.count, device), np.ones(len(blocks.samples)))


@declares(needs=[Feature.BLOCKS], removes=[Feature.MEAN_BY_SIZE])
def importance(blocks: Blocks) -> Allocation:
    """Blocks by data-set size (eq. 3), and every copy with the same weight (eq. 4)."""
    samples = blocks.samples[blocks.devices]
    counts = blocks_by_dataset_size(samples, blocks.count)
    if blocks.shares_band and blocks.count >= len(samples):
        counts = _at_least_one(samples, blocks.count)
    elif not counts.any():
        counts[np.argsort(-samples, kind="stable")[: blocks.count]] = 1
    owners = np.repeat(blocks.devices, counts)
    return _by_the_paper(blocks, owners, np.bincount(owners, minlength=len(blocks.samples)))


def _at_least_one(samples: IntArray, budget: int) -> IntArray:
    """All of the budget, as near to proportion as whole blocks allow: Webster's method from one block each."""
    counts = np.ones_like(samples)
    claims = [(-size / 1.5, k) for k, size in enumerate(samples.tolist())]
    heapq.heapify(claims)
    for _ in range(budget - len(samples)):
        k = claims[0][1]
        counts[k] += 1
        heapq.heapreplace(claims, (-samples[k] / (counts[k] + 0.5), k))
    return counts


@declares(needs=[Feature.COPIES])
def greedy(blocks: Blocks) -> Allocation:
    """A block each, best channel first; then each block where it takes most noise out of the average.

    Every device has its own fade in every block, so comparing them all would take time as K². At most
    `MOST_CONTENDERS` compete for a block: first a random stretch of those that wait, then those with most to gain.
    """
    devices = blocks.devices
    gathered = np.zeros(len(devices))
    owners = []
    stake = (blocks.samples * blocks.scales())[devices] ** 2 if blocks.count > len(devices) else gathered
    contenders, waiting = np.arange(len(devices)), np.arange(len(devices))
    for block in range(min(blocks.count, len(devices))):
        start = int(blocks.rng.integers(len(waiting))) if len(waiting) > MOST_CONTENDERS else 0
        places = (start + np.arange(min(len(waiting), MOST_CONTENDERS))) % len(waiting)
        snr = blocks.snr(block, devices[waiting[places]])
        place = places[snr.argmax()]
        owners.append(winner := waiting[place])
        gathered[winner] = snr.max()
        if gathered[winner]:
            waiting[place:-1] = waiting[place + 1 :]
            waiting = waiting[:-1]
    for turn, block in enumerate(range(len(devices), blocks.count)):
        if len(devices) > MOST_CONTENDERS and turn % (MOST_CONTENDERS // 4) == 0:
            contenders = np.sort(np.argpartition(-stake / gathered**2, MOST_CONTENDERS)[:MOST_CONTENDERS])
        snr = blocks.snr(block, devices[contenders])
        so_far = gathered[contenders]
        best = (stake[contenders] * (1 / so_far - 1 / (so_far + snr))).argmax()
        gathered[contenders[best]] += snr[best]
        owners.append(contenders[best])
    return Allocation(devices[owners], blocks.samples)
