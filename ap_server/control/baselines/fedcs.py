"""FedCS (Nishio and Yonetani, 2019): as many devices as fit in the round's limit."""

from bisect import bisect_left

import numpy as np

from airloom_core.arrays import FloatArray, IntArray
from airloom_core.needs import Feature, declares
from ap_server.control.baselines.common import asked, at_full_speed
from ap_server.control.observation import Observation
from ap_server.engine.orders import Orders


@declares(needs=[Feature.BITS, Feature.SYNCHRONOUS_ROUNDS])
def fedcs(seen: Observation, limit_s: float | None = None, candidates: int | None = None) -> Orders:
    """Only a limit that the user has stated cuts off an upload that a fade has made late."""
    devices = asked(seen, candidates)
    band_hz = seen.total_bandwidth_hz
    if not devices.size:
        return Orders(devices)
    broadcast_s = seen.downlink_s[devices]
    compute_s = seen.compute_s()[devices]
    upload_s = seen.upload_s(band_hz)[devices]
    planned_s = limit_s or usual_limit_s(broadcast_s + compute_s, upload_s, seen.count)
    if seen.divides_band:
        picked = side_by_side(seen, devices, broadcast_s, planned_s)
        band_hz /= max(len(picked), 1)
    else:
        picked = devices[in_turn(broadcast_s, compute_s, upload_s, planned_s)]
    return at_full_speed(seen, picked, bandwidth_hz=band_hz, limit_s=limit_s, log={"planned_s": planned_s})


def usual_limit_s(ready_s: FloatArray, upload_s: FloatArray, count: int) -> float:
    """The time in which `count` median devices would upload in turn, with half an upload to spare."""
    return float(np.median(ready_s) + (count + 0.5) * np.median(upload_s))


def in_turn(broadcast_s: FloatArray, compute_s: FloatArray, upload_s: FloatArray, limit_s: float) -> IntArray:
    """The paper's greedy selection, in the order of the uploads. The broadcast waits for the slowest kept device."""
    kept = []
    left = np.arange(len(upload_s))
    slowest_s = 0.0
    elapsed_s = 0.0  # the paper's Θ
    while left.size:
        added_s = upload_s[left] + np.maximum(compute_s[left] - elapsed_s, 0)
        ends_s = np.maximum(broadcast_s[left], slowest_s) + elapsed_s + added_s
        if ends_s[best := ends_s.argmin()] >= limit_s:  # even the quickest device would end too late
            break
        kept.append(left[best])
        slowest_s = max(slowest_s, broadcast_s[left[best]])
        elapsed_s = elapsed_s + added_s[best]
        left = np.delete(left, best)
    return np.array(kept, np.int64)


def side_by_side(seen: Observation, devices: IntArray, broadcast_s: FloatArray, limit_s: float) -> IntArray:
    """The same aim under FDMA: the most devices that end within the limit on equal shares of the band."""

    def quickest(count: int) -> tuple[IntArray, float]:
        own_s = (seen.compute_s() + seen.upload_s(seen.total_bandwidth_hz / count))[devices]
        places = np.argsort(broadcast_s + own_s, kind="stable")[:count]
        return devices[places], broadcast_s[places].max() + own_s[places].max()

    count = bisect_left(range(1, len(devices) + 1), limit_s, key=lambda count: quickest(count)[1])
    return quickest(count)[0] if count else devices[:0]
