"""The digital uplink on resource blocks, with interference, and with losses that follow the SINR.

The model is that of Chen et al., "A Joint Learning and Communications Framework for Federated Learning over Wireless
Networks", 2021, as in the authors' code. A device does not know its fade, so it sends at the rate of its mean SINR.
Each time that an upload is sent it meets one fade, and it is lost if its SINR is then below a threshold.
"""

from functools import cached_property

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.channel.air import Air
from airloom_core.links.digital import DigitalLink
from airloom_core.links.transfers import Status, Uploads
from airloom_core.needs import Feature
from airloom_core.randomness import Purpose, uniform
from airloom_core.rows import NONE
from airloom_core.scenario.per_device import Distribution


class ResourceBlockLink(DigitalLink):
    """Devices that share a block start together, and each counts as interference for all of the others' uploads."""

    gives = frozenset({Feature.SINGLE_UPDATES, Feature.BITS, Feature.RESOURCE_BLOCKS})
    independent = False
    divides_band = True
    rate_follows_fades = False

    @cached_property
    def interference_w(self) -> FloatArray:
        scenario, given = self.scenario, self.scenario.channel.interference_w
        count = scenario.resource_blocks
        if isinstance(given, Distribution):
            return given.at(uniform(scenario.seed, Purpose.INTERFERENCE, block=np.arange(count)))
        return np.full(count, given, float)

    def total_bandwidth_hz(self, devices: int) -> float:
        return super().total_bandwidth_hz(len(self.interference_w))

    def equal_share_hz(self, devices: int) -> float:
        return self.total_bandwidth_hz(devices) / len(self.interference_w)

    def plan(self, uploads: Uploads) -> Array:
        transfers = uploads.transfers()
        transfers["bits"] = uploads.bits
        transfers["start_s"] = uploads.own_starts_s()
        if (transfers["block"] == NONE).all():
            transfers["block"] = self._by_lot(uploads.round, len(transfers))
        if not uploads.sending.any():
            self._wait_in_vain(uploads, transfers)
            return transfers
        late = uploads.sending & (transfers["start_s"] >= uploads.cut_off_s)
        transfers["status"][late] = Status.LATE
        senders = np.flatnonzero(uploads.sending & ~late)
        blocks = transfers["block"][senders]
        starts_s = np.zeros(len(self.interference_w))
        np.maximum.at(starts_s, blocks, transfers["start_s"][senders])
        transfers["start_s"][senders] = starts_s[blocks]
        present = senders[starts_s[blocks] < uploads.leaves_s[senders]]
        if present.size:
            self._send_together(uploads, transfers, present)
        return transfers

    def _by_lot(self, round: int, devices: int) -> IntArray:
        """Blocks for devices whose orders name none. They share blocks only where there are too few."""
        blocks = np.arange(len(self.interference_w))
        draws = uniform(
            self.scenario.seed, Purpose.BLOCK_LOTS, 0, round, np.arange(max(devices, len(blocks)))
        )
        return np.asarray(draws.argsort()[:devices] % len(blocks))

    def _send_together(self, uploads: Uploads, transfers: Array, senders: IntArray) -> None:
        air = uploads.air
        own = transfers.take(senders)
        own["delay_s"] = air.delay_s(own, uploads.round, own["start_s"])
        limit_s = self._limit_s(uploads, own, senders)
        noise_w = air.noise_w_per_hz * own["bandwidth_hz"]
        floor_w = noise_w + self.interference_w[own["block"]]
        reception = _Reception(air, uploads.round, own, floor_w, self.scenario.channel.antennas)
        # Interference slows an upload exactly as this much less power would.
        weaker = own.copy()
        weaker["power_w"] *= noise_w / reception.disturbance_w
        once = self.airtime(uploads, weaker, own["bits"].astype(float), limit_s)
        resends, own["snr"] = self._resend_lost(reception, own, once.seconds, limit_s)
        bits = (own["bits"] + self.resend(uploads.round, own)) * (1 + resends)
        whole = self.airtime(uploads, weaker, bits, limit_s) if (bits > own["bits"]).any() else once
        own["airtime_s"] = whole.seconds
        own["retransmissions"] += resends
        own["status"][own["snr"] < self._min_sinr] = Status.LOST
        own["status"][~whole.through] = Status.CUT_OFF
        transfers[senders] = own

    def _resend_lost(
        self, reception: "_Reception", own: Array, once_s: FloatArray, limit_s: FloatArray
    ) -> tuple[IntArray, FloatArray]:
        """How often each upload is sent again, and its SINR the last time."""
        resends = np.zeros(len(own), np.int64)
        sinr = reception.sinr(0, own["start_s"])
        for attempt in range(1, 1 + self.scenario.channel.max_resends):
            again = (sinr < self._min_sinr) & (attempt * once_s < limit_s)
            if not again.any():
                break
            resends += again
            sinr = np.where(again, reception.sinr(attempt, own["start_s"] + attempt * once_s), sinr)
        return resends, sinr

    @property
    def _min_sinr(self) -> float:
        return float(10 ** (self.scenario.channel.min_sinr_db / 10))


class _Reception:
    """What the stations receive of transfers that are sent together. `floor_w` is noise and other cells' power."""

    def __init__(self, air: Air, round: int, transfers: Array, floor_w: FloatArray, antennas: int) -> None:
        self._antennas = antennas
        self._air, self._round, self._transfers, self._floor_w = air, round, transfers, floor_w
        stations, own_row = np.unique(transfers["station"], return_inverse=True)
        self._stations = stations[:, None]
        self._own = (own_row, np.arange(len(transfers)))
        gain, _ = air.world.gain_and_distance(transfers["device"], self._stations, transfers["start_s"])
        self._mean_w = transfers["power_w"] * gain
        """(stations, transfers)."""
        self._groups = transfers["block"] * len(stations) + np.arange(len(stations))[:, None]
        self.disturbance_w = floor_w + self._from_sharers_w(self._mean_w)
        """The mean of all that disturbs each transfer."""

    def sinr(self, attempt: int, time_s: FloatArray) -> FloatArray:
        """The SINR with all fades, after maximal-ratio combining. What the channel estimate misses is noise."""
        fading, transfers = self._air.fading, self._transfers
        key = transfers["device"], self._stations, self._round, transfers["slot"] + attempt, time_s
        known_w = self._mean_w * fading.state(*key)[0]
        unknown_w = self._mean_w * fading.error_power
        sharers_w = self._from_sharers_w(known_w)
        if self._antennas > 1 and sharers_w.any():
            sharers_w = self._past_combiner_w(np.sqrt(self._mean_w)[..., None] * fading.vectors(*key)[1])
        missed_w = unknown_w[self._own] + self._from_sharers_w(unknown_w)
        return np.asarray(known_w[self._own] / (self._floor_w + sharers_w + missed_w))

    def _past_combiner_w(self, channels: Array) -> FloatArray:
        """The sharers' power along each transfer's own channel. `channels` is (stations, transfers, antennas)."""
        blocks = self._transfers["block"]
        passed_w = np.zeros(len(self._transfers))
        for row, block in enumerate(blocks.tolist()):
            at_station = channels[self._own[0][row]]
            others = blocks == block
            others[row] = False
            if own_w := np.vdot(at_station[row], at_station[row]).real:
                passed_w[row] = np.square(np.abs(at_station[others] @ at_station[row].conj())).sum() / own_w
        return passed_w

    def _from_sharers_w(self, received_w: FloatArray) -> FloatArray:
        """At each transfer's own station, the power of the other transfers on its block."""
        totals_w = np.bincount(self._groups.ravel(), received_w.ravel())
        return np.asarray(totals_w[self._groups[self._own]] - received_w[self._own])
