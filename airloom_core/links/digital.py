"""The digital uplink, at Shannon's rate: side by side on a band each (FDMA), or in turn on the whole band (TDMA)."""

import math

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.channel.digital import (
    HOPELESS_BITS_PER_S_PER_HZ,
    Airtime,
    Modulation,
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


_TIME_TOLERANCE_S = GAIN_STEP_S / 100
_MOST_PASSES = 8


class DigitalLink(Link):
    rate_follows_fades = True
    """Otherwise a device sends at the rate of its mean SNR."""

    @property
    def gives(self) -> frozenset[Feature]:  # type: ignore[override]
        return frozenset(
            {
                Feature.SINGLE_UPDATES,
                Feature.BITS,
                Feature.ANY_TIME,
                *[Feature.BLOCKS, Feature.OWN_BANDS] * self.independent,
            }
        )

    @property
    def independent(self) -> bool:  # type: ignore[override]
        return self.scenario.channel.access == "fdma"

    @property
    def divides_band(self) -> bool:
        return self.independent

    def plan(self, uploads: Uploads) -> Array:
        transfers = uploads.transfers()
        transfers["bits"] = uploads.bits
        transfers["start_s"] = uploads.own_starts_s()
        if not (senders := np.flatnonzero(uploads.sending)).size:
            self._wait_in_vain(uploads, transfers)
        elif self.independent:
            self._send(uploads, transfers, senders)
        else:
            self._send_in_turn(uploads, transfers, senders)
        return transfers

    def airtime(self, uploads: Uploads, transfers: Array, bits: FloatArray, limit_s: FloatArray) -> Airtime:
        """How long each transfer takes from its start to get `bits` through, or its limit if that comes first."""
        air = uploads.air
        channel = self.scenario.channel
        bits_per_hz = bits / transfers["bandwidth_hz"]
        steady = air.world.is_steady
        modulation = Modulation.of(channel)
        if steady and (channel.fading == "none" or not self.rate_follows_fades):
            snr = channel.antennas * air.mean_snr(transfers, uploads.start_s)
            return steady_airtime(bits_per_hz, snr, limit_s, modulation)
        steps_in_a_fade = 1 if steady else math.ceil(round(channel.coherence_s / GAIN_STEP_S, 9))
        step_s = channel.coherence_s / steps_in_a_fade

        def snr_in(which: IntArray, steps: IntArray) -> FloatArray:
            own = transfers.take(which)
            times_s = own["start_s"] + steps * step_s
            if not self.rate_follows_fades:
                return channel.antennas * air.mean_snr(own, times_s)
            slots = own["slot"] + steps // steps_in_a_fade
            power, _ = air.fading.state(own["device"], own["station"], uploads.round, slots, times_s)
            return snr_with_estimate(air.mean_snr(own, times_s), power, air.fading.error_power)

        if channel.access == "tdma":  # an upload on the whole band seldom outlasts a fade
            return fading_airtime(bits_per_hz, snr_in, step_s, limit_s, modulation, first_fades=2)
        return fading_airtime(bits_per_hz, snr_in, step_s, limit_s, modulation)

    def _send(self, uploads: Uploads, transfers: Array, senders: IntArray) -> None:
        """Complete the transfers of `senders`, which have their starts."""
        own = transfers.take(senders)
        own["delay_s"] = uploads.air.delay_s(own, uploads.round, own["start_s"])
        bits = own["bits"] + self.resend(uploads.round, own)
        own["airtime_s"], through, own["snr"] = self.airtime(
            uploads, own, bits, self._limit_s(uploads, own, senders)
        )
        own["status"] = np.where(through, Status.DELIVERED, Status.CUT_OFF)
        transfers[senders] = own

    def _send_in_turn(self, uploads: Uploads, transfers: Array, senders: IntArray) -> None:
        """Whoever is ready first sends first, which ends the round soonest.

        An airtime hangs on its start, and so on all the airtimes before it, but only slightly. So all are worked out
        together, and again where their starts have moved. Those that do not settle go one at a time.
        """
        starts_s, airtimes_s = transfers["start_s"], transfers["airtime_s"]
        senders = senders[np.argsort(starts_s[senders], kind="stable")]
        ready_s = np.maximum(starts_s[senders], uploads.start_s)
        tolerance_s = math.inf if uploads.air.ignores_time else _TIME_TOLERANCE_S
        assumed_s = ready_s.copy()
        unsettled = np.ones(len(senders), bool)
        for _ in range(0 if self.scenario.channel.doppler_hz else _MOST_PASSES):
            assumed_s[unsettled] = starts_s[senders[unsettled]]
            self._send(uploads, transfers, senders[unsettled])
            last_s = np.minimum(uploads.cut_off_s - transfers["delay_s"], uploads.leaves_s)[senders]
            starts_s[senders] = found_s = _starts_in_turn_s(ready_s, airtimes_s[senders], last_s)
            limited = (found_s + airtimes_s[senders] > last_s) | (transfers["status"][senders] > 0)
            unsettled = np.abs(found_s - assumed_s) > np.where(limited, 0, tolerance_s)
            if not unsettled.any():
                return
        first = int(unsettled.argmax())
        free_s = starts_s[senders[first]]
        for turn in range(first, len(senders)):
            starts_s[senders[turn]] = max(ready_s[turn], free_s)
            self._send(uploads, transfers, senders[turn : turn + 1])
            free_s = starts_s[senders[turn]] + airtimes_s[senders[turn]]

    def resend(self, round: int, transfers: Array) -> FloatArray:
        """Draw the packets that fail, and give the bits that are sent again."""
        channel = self.scenario.channel
        more = np.zeros(len(transfers))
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
        bits_per_hz = transfers["bits"] / transfers["bandwidth_hz"]
        snr = self.scenario.channel.antennas * uploads.air.mean_snr(transfers, uploads.start_s)
        limit_s = bits_per_hz / HOPELESS_BITS_PER_S_PER_HZ
        return steady_airtime(bits_per_hz, snr, limit_s, Modulation.of(self.scenario.channel)).seconds


def _starts_in_turn_s(ready_s: FloatArray, airtimes_s: FloatArray, last_s: FloatArray) -> FloatArray:
    """Each upload starts when it is ready and the one before has ended, which is by its `last_s` at the latest."""
    starts_s = []
    free_s = -math.inf
    for ready, airtime, last in zip(ready_s.tolist(), airtimes_s.tolist(), last_s.tolist(), strict=True):
        starts_s.append(start := max(ready, free_s))
        free_s = start + min(airtime, max(last - start, 0.0))
    return np.array(starts_s)
