"""The blocks whose owners are already certain, so that one message can grant them all.

The AP knows every fade in advance. Under a built-in threshold policy, that alone often settles whether a sample
will be sent again. A block is granted early only where it would be granted anyway, so no result changes.
"""

from collections.abc import Callable, Iterator

import numpy as np

from airloom_core.arrays import FloatArray, IntArray
from airloom_core.channel.analog import Combiner
from airloom_core.needs import Feature
from airloom_core.scenario.allocation import AllocationSettings
from ap_server.engine.context import Context
from ap_server.importance.samples import from_db

_NO_VALUES = np.zeros(0, np.float32)


def can_foresee(context: Context) -> bool:
    """Whether the grants follow from the fades and the judgements alone, and the fades from the block alone."""
    scenario, faults, world = context.scenario, context.scenario.faults, context.world
    return (
        scenario.allocation.policy in (None, "importance", "equal", "uncertainty")
        and Feature.COPIES in context.link.gives
        and context.air.ignores_time
        and world.everyone_stays
        and not (world.has_batteries or scenario.training.converged_after)
        and not (faults.dropout or faults.uav_outage or faults.uav_outage_rounds or faults.garbage_devices)
    )


def next_in_turn(devices: IntArray, last: int) -> int:
    return int(devices[devices.searchsorted(last + 1) % len(devices)])


def threshold_range(allocation: AllocationSettings, important: bool | None) -> tuple[float, float]:
    """The least and the most SNR that the policy can ask of a sample, which may not be judged yet."""
    if allocation.policy == "equal":
        thresholds = [from_db(allocation.threshold_db)]
    elif allocation.policy == "uncertainty":
        thresholds = [0.0, from_db(allocation.cap_db)]
    elif important is None or allocation.judge_again:
        thresholds = [from_db(allocation.low_db), from_db(allocation.high_db)]
    else:
        thresholds = [from_db(allocation.high_db if important else allocation.low_db)]
    return min(thresholds), max(thresholds)


def certain_blocks(
    allocation: AllocationSettings,
    snr_in: Callable[[int], FloatArray],
    blocks: range,
    request: tuple[int, int],
    so_far: tuple[Combiner, bool] | None,
    left: IntArray,
    sizes: IntArray,
) -> Iterator[tuple[int, int]]:
    """The (device, item) of each of `blocks` from `request` on, until one hangs on a judgement.

    `so_far` holds the copies of the requested sample and its judgement, if it has been sent before. `left` counts
    the samples that each device in reach has not begun.
    """
    (device, item), left, copies, important = request, left.copy(), None, None
    mrc = allocation.combining == "mrc"
    if so_far:
        copies = Combiner(mrc, _NO_VALUES, so_far[0].snr)
        important = so_far[1]
        copies.copies = so_far[0].copies
    for block in blocks:
        yield device, item
        snr = float(snr_in(block)[device])
        if copies:
            copies.add(_NO_VALUES, snr)
        else:
            copies = Combiner(mrc, _NO_VALUES, snr)
        least, most = threshold_range(allocation, important)
        if copies.snr >= most and (devices := left.nonzero()[0]).size:
            device = next_in_turn(devices, device)
            copies = None
            important = None
            item = int(sizes[device] - left[device])
            left[device] -= 1
        elif copies.snr >= least:
            return
