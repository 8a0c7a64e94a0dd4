"""The analog uplink: devices take turns in time slots, and the AP combines each one's copies."""

import numpy as np

from airloom_core.arrays import Array, FloatArray
from airloom_core.channel.air import Air
from airloom_core.channel.analog import copy_snr, two_hop_snr
from airloom_core.links.link import Link
from airloom_core.links.transfers import Status, Uploads
from airloom_core.needs import Feature
from airloom_core.rows import NONE


class AnalogLink(Link):
    gives = frozenset({Feature.SINGLE_UPDATES, Feature.COPIES, Feature.BLOCKS})

    def plan(self, uploads: Uploads) -> Array:
        assert uploads.slots is not None
        blocks = np.flatnonzero(uploads.slots != NONE)
        owners = uploads.devices.searchsorted(uploads.slots[blocks])
        transfers = uploads.ordered.take(owners)
        transfers["block"] = blocks
        transfers["slot"] += blocks
        if not len(transfers):
            return transfers
        slot_s = uploads.values / transfers["bandwidth_hz"]
        over_s = slot_s.cumsum()
        delay_s = self.longest_delay_s(uploads)
        room_s = uploads.cut_off_s - delay_s - uploads.ready_s[owners].min()
        fitting = max(1, int(over_s.searchsorted(room_s, "right")))
        start_s, late = uploads.common_start(
            over_s[fitting - 1] + delay_s, np.bincount(owners, minlength=len(uploads.ordered)) > 0
        )
        late = late[owners]
        late[fitting:] = uploads.sending[owners[fitting:]]
        transfers["start_s"] = start_s + (over_s - slot_s)
        transfers["end_s"] = start_s + over_s
        self.carry(uploads.air, uploads.round, uploads.values, transfers)
        transfers["status"][late] = Status.LATE
        return transfers.take(np.argsort(owners, kind="stable"))

    def carry(self, air: Air, round: int, values: int, transfers: Array) -> None:
        """Fill in what the channel does to copies whose slots and starts are set."""
        start_s = transfers["start_s"]
        power, transfers["gain"] = air.fade(transfers, round, start_s)
        snr = copy_snr(air.mean_snr(transfers, start_s), power)
        transfers["snr"] = transfers["inverse_variance"] = snr
        transfers["airtime_s"] = values / transfers["bandwidth_hz"]
        transfers["delay_s"] = air.delay_s(transfers, round, start_s)
        if not snr.all():
            transfers["status"][snr == 0] = Status.OUT_OF_REACH

    def snr_at_ap(self, air: Air, round: int, transfers: Array, time_s: float) -> FloatArray:
        """G of copies in the given slots at one time, through both hops."""
        snr = copy_snr(air.mean_snr(transfers, time_s), air.fade(transfers, round, time_s)[0])
        if (backhaul_db := self.scenario.relay.backhaul_snr_db) is None:
            return snr
        return np.where(transfers["station"], two_hop_snr(snr, 10 ** (backhaul_db / 10)), snr)
