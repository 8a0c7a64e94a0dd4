"""Over-the-air aggregation: all devices send in one block, and the AP hears only their sum."""

import numpy as np

from airloom_core.arrays import Array
from airloom_core.channel.aircomp import invert_channels
from airloom_core.channel.analog import copy_snr
from airloom_core.errors import RunFailed
from airloom_core.links.link import Link
from airloom_core.links.transfers import Status, Uploads


class AircompLink(Link):
    gives = frozenset()
    reads_scales = True

    def plan(self, uploads: Uploads) -> Array:
        transfers, air = uploads.transfers(), uploads.air
        for column in ("station", "bandwidth_hz"):
            if np.ptp(transfers[column]):
                raise RunFailed(
                    f"over the air, signals add up at one receiver and on one band, but round {uploads.round} "
                    f"orders a different {column} for different devices"
                )
        block_s = uploads.values / float(transfers["bandwidth_hz"][0])
        start_s, late = uploads.common_start(block_s + self.longest_delay_s(uploads))
        power, gain = air.fade(transfers, uploads.round, start_s)
        snr = copy_snr(air.mean_snr(transfers, start_s), power)
        status = transfers["status"]
        status[uploads.sending & (power < 10 ** (self.scenario.channel.truncation_db / 10))] = (
            Status.TRUNCATED
        )
        status[uploads.sending & ((snr == 0) | (uploads.leaves_s <= start_s))] = Status.OUT_OF_REACH
        status[late] = Status.LATE
        transfers["end_s"] = start_s + block_s
        if not (sending := status == Status.DELIVERED).any():
            transfers["block"] = 0  # it passes unused
            return transfers
        senders, weights = transfers[sending], uploads.weight[sending]
        amplitudes = weights / weights.sum() * uploads.scale[sending]
        inverse_variance, power_share = invert_channels(amplitudes, snr[sending])
        senders["power_w"] *= power_share
        senders["gain"], senders["summed"] = amplitudes * gain[sending], True
        senders["inverse_variance"] = inverse_variance
        senders["snr"] = inverse_variance * float(amplitudes @ amplitudes)
        senders["block"], senders["start_s"], senders["airtime_s"] = 0, start_s, block_s
        senders["delay_s"] = air.delay_s(senders, uploads.round, start_s)
        transfers[sending] = senders
        return transfers
