"""The digital uplink, at Shannon's rate: side by side on a band each (FDMA), or in turn on the whole band (TDMA)."""

import math

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.channel.digital import (
    HOPELESS_BITS_PER_S_PER_HZ,
    Airtime,
    fading_airtime,
    resent,
    snr_with_estimate,
    steady_airtime,
)
from airloom_core.links.link import Link
from airloom_core.links.transfers import Status, Uploads
from airloom_core.needs import Feature
from airloom_core.randomness import Purpose, generator

GAIN_STEP_S = 0.01
"""A mean gain that changes is looked up at least this often during an upload."""


class DigitalLink(Link):
    @property
    def gives(self) -> frozenset[Feature]:  # type: ignore[override]
        return frozenset(
            {Feature.SINGLE_UPDATES, Feature.BITS, *[Feature.BLOCKS, Feature.OWN_BANDS] * self.independent}
        )

    @property
    def independent(self) -> bool:  # type: ignore[override]
        return self.scenario.channel.access == "fdma"

    @property
    def divides_band(self) -> bool:
        return self.independent

    def plan(self, uploads: Uploads) -> Array:
        transfers = uploads.transfers()
        transfers["bits"], transfers["start_s"] = uploads.bits, uploads.own_starts_s()
        if not (senders := np.flatnonzero(uploads.sending)).size:
            self._wait_in_vain(uploads, transfers)
        elif self.independent:
            self._send(uploads, transfers, senders)
        else:
            self._send_in_turn(uploads, transfers, senders)
        return transfers

    def airtime(self, uploads: Uploads, transfers: Array, bits: FloatArray, limit_s: FloatArray) -> Airtime:
        """How long each transfer takes from its start to get `bits` through, or its limit if that comes first."""
        air, channel, bits_per_hz = uploads.air, self.scenario.channel, bits / transfers["bandwidth_hz"]
        steady = air.world.is_steady
        if steady and channel.fading == "none":
            return steady_airtime(
                bits_per_hz, channel.antennas * air.mean_snr(transfers, uploads.start_s), limit_s
            )
        steps_in_a_fade = 1 if steady else math.ceil(round(channel.coherence_s / GAIN_STEP_S, 9))
        step_s = channel.coherence_s / steps_in_a_fade

        def snr_in(which: IntArray, steps: IntArray) -> FloatArray:
            own = transfers.take(which)
            times_s = own["start_s"] + steps * step_s
            slots = own["slot"] + steps // steps_in_a_fade
            power, _ = air.fading.state(own["device"], own["station"], uploads.round, slots, times_s)
            return snr_with_estimate(air.mean_snr(own, times_s), power, air.fading.error_power)

        return fading_airtime(bits_per_hz, snr_in, step_s, limit_s)

    def _send(self, uploads: Uploads, transfers: Array, senders: IntArray) -> None:
        """Complete the transfers of `senders`, which have their starts."""
        own = transfers.take(senders)
        own["delay_s"] = uploads.air.delay_s(own, uploads.round, own["start_s"])
        bits = own["bits"] + self._resend(uploads.round, own)
        own["airtime_s"], through, own["snr"] = self.airtime(
            uploads, own, bits, self._limit_s(uploads, own, senders)
        )
        own["status"][~through] = Status.CUT_OFF
        transfers[senders] = own

    def _send_in_turn(self, uploads: Uploads, transfers: Array, senders: IntArray) -> None:
        """Whoever is ready first sends first, which ends the round soonest."""
        starts_s, airtimes_s = transfers["start_s"], transfers["airtime_s"]
        senders = senders[np.argsort(starts_s[senders], kind="stable")]
        unlimited = uploads.cut_off_s == uploads.leaves_s.min() == math.inf
        if together := unlimited and uploads.air.ignores_time:  # then no airtime depends on its start
            self._send(uploads, transfers, senders)
        free_s = uploads.start_s
        for turn, sender in enumerate(senders.tolist()):
            starts_s[sender] = max(starts_s[sender], free_s)
            if not together:
                self._send(uploads, transfers, senders[turn : turn + 1])
            free_s = starts_s[sender] + airtimes_s[sender]

    def _resend(self, round: int, transfers: Array) -> FloatArray:
        """Draw the packets that fail, and give the bits that are sent again."""
        channel, more = self.scenario.channel, np.zeros(len(transfers))
        if channel.packet_error_rate:
            for row, (device, slot, bits) in enumerate(transfers[["device", "slot", "bits"]].tolist()):
                rng = generator(self.scenario.seed, Purpose.PACKETS, device, round, slot)
                transfers["retransmissions"][row], more[row] = resent(
                    bits, channel.packet_bits, channel.packet_error_rate, rng
                )
        return more

    def _limit_s(self, uploads: Uploads, own: Array, senders: IntArray) -> FloatArray:
        if uploads.cut_off_s < math.inf:
            limit_s = uploads.cut_off_s - own["delay_s"] - own["start_s"]
        else:
            limit_s = own["bits"] / (HOPELESS_BITS_PER_S_PER_HZ * own["bandwidth_hz"])
        lasts_s = np.minimum(
            uploads.leaves_s[senders] - own["start_s"], uploads.battery_j[senders] / own["power_w"]
        )
        return np.asarray(np.maximum(np.minimum(limit_s, lasts_s), 0.0))

    def _wait_in_vain(self, uploads: Uploads, transfers: Array) -> None:
        """If all devices drop out, the AP waits as long as they would have taken at their mean SNR."""
        if (transfers["status"] == Status.DROPOUT).all():
            transfers["end_s"] = transfers["start_s"] + self.expected_airtime_s(uploads, transfers)

    def expected_airtime_s(self, uploads: Uploads, transfers: Array) -> FloatArray:
        bits_per_hz, snr = (
            transfers["bits"] / transfers["bandwidth_hz"],
            self.scenario.channel.antennas * uploads.air.mean_snr(transfers, uploads.start_s),
        )
        return steady_airtime(bits_per_hz, snr, bits_per_hz / HOPELESS_BITS_PER_S_PER_HZ).seconds
