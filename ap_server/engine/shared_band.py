"""Digital uploads that start whenever they are ready, followed through time as they overlap."""

import math
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.channel.digital import HOPELESS_BITS_PER_S_PER_HZ, Modulation, snr_with_estimate
from airloom_core.links.digital import GAIN_STEP_S, DigitalLink
from airloom_core.links.link import Link
from airloom_core.links.transfers import Status, Uploads
from airloom_core.rows import dtype_of
from airloom_core.scenario.schema import Scenario
from ap_server.engine.context import Context

_STEPS_AT_ONCE = 32
_FADE_NUMBERS = 1 << 32


class _OngoingUpload(NamedTuple):
    device: int = 0
    ready_s: float = 0.0
    asked_hz: float = 0.0
    bits_left: float = 0.0
    cut_off_s: float = math.inf
    leaves_s: float = math.inf
    battery_s: float = math.inf
    """How long its battery can send for."""
    hertz_seconds: float = 0.0
    snr_seconds: float = 0.0


_ONGOING_UPLOAD = dtype_of(_OngoingUpload)


def later_orders_matter(scenario: Scenario, link: Link) -> bool:
    """Whether, in buffered rounds, an upload's airtime can change with what is ordered after it has been."""
    relay = scenario.relay
    shares = scenario.channel.total_bandwidth_hz or not link.independent
    flies = not relay.mast and (relay.flight != "hover" or scenario.control.policy)
    relays = scenario.uses_relay and (flies or relay.backhaul == "radio")
    return isinstance(link, DigitalLink) and bool(shares or relays)


class SharedBand:
    """Each upload gets the band that it was ordered. While those on the air ask for more than there is, they share
    it in that proportion. Under `tdma`, the one that was ready first has all of it.

    Fades last for one coherence time each, counted from the start of the run.
    """

    remembers = ("now_s", "uploads")

    def __init__(self, context: Context) -> None:
        assert isinstance(context.link, DigitalLink)
        self._context = context
        self._link = context.link
        self._channel = context.scenario.channel
        self._in_turn = not context.link.divides_band
        self._total_hz = self._channel.total_bandwidth_hz or math.inf
        self.now_s = 0.0
        self.uploads = np.zeros(0, _ONGOING_UPLOAD)
        """The uploads that have not ended, in the order in which they are ready."""

    def add(self, uploads: Uploads, transfers: Array) -> None:
        """Take on the uploads that can be sent. `transfers` has a row for each of them, with its bits."""
        sending = uploads.sending
        new = np.zeros(np.count_nonzero(sending), _ONGOING_UPLOAD)
        own = transfers[sending]
        new["device"] = own["device"]
        new["ready_s"] = uploads.ready_s[sending]
        new["asked_hz"] = own["bandwidth_hz"]
        new["bits_left"] = own["bits"] + self._link.resend(uploads.round, own)
        new["cut_off_s"] = uploads.cut_off_s
        new["leaves_s"] = uploads.leaves_s[sending]
        new["battery_s"] = uploads.battery_j[sending] / own["power_w"]
        transfers[sending] = own
        waiting = np.concatenate([self.uploads, new])
        self.uploads = waiting[np.argsort(waiting["ready_s"], kind="stable")]

    def advance(self, transfers: Array, round: int, until_s: float) -> IntArray:
        """Go on until some uploads end, and give their devices; or until `until_s`, and give none.

        `transfers` has a row for every device, and those of the uploads are completed in place.
        """
        while self.uploads.size and self.now_s < until_s:
            ready = int(self.uploads["ready_s"].searchsorted(self.now_s, "right"))
            sending = min(ready, 1) if self._in_turn else ready
            another_may_join = ready < len(self.uploads) and not (self._in_turn and ready)
            next_s = self.uploads["ready_s"][ready] if another_may_join else math.inf
            stops_s, causes = self._stops(transfers, sending)
            end_s = min(until_s, next_s, stops_s.min())
            if sending and end_s > self.now_s:
                self._send(transfers, sending, end_s)
            else:
                self.now_s = max(self.now_s, end_s)
            through = self.uploads["bits_left"] <= 0
            if (over := through | (stops_s <= self.now_s)).any():
                return self._end(transfers, round, over, np.where(through, Status.DELIVERED, causes))
        self.now_s = max(self.now_s, until_s) if until_s < math.inf else self.now_s
        return np.zeros(0, np.int64)

    def abandon(self, transfers: Array) -> None:
        transfers[self.uploads["device"]] = _with_means(transfers, self.uploads)
        self.uploads = self.uploads[:0]

    def _stops(self, transfers: Array, sending: int) -> tuple[FloatArray, IntArray]:
        """When each upload will be stopped if it is not through by then, and why."""
        uploads = self.uploads
        own = transfers.take(self.uploads["device"])
        on_air = np.arange(len(uploads)) < sending
        station_s = np.append(math.inf, self._context.world.flights.empty_s)[own["station"]]
        # Without a limit, an upload is given up once it has had the band that 0.01 bit/s/Hz would need.
        room = own["bits"] / HOPELESS_BITS_PER_S_PER_HZ - uploads["hertz_seconds"]
        hopeless_s = np.full(len(uploads), math.inf)
        hopeless_s[:sending] = self.now_s + room[:sending] / self._bands_hz(sending)
        times_s = np.array(
            [
                np.where(uploads["cut_off_s"] < math.inf, uploads["cut_off_s"], hopeless_s),
                np.minimum(uploads["leaves_s"], station_s),
                np.where(on_air, self.now_s + uploads["battery_s"] - own["airtime_s"], math.inf),
            ]
        )
        causes = [Status.CUT_OFF, Status.OUT_OF_REACH, Status.EMPTY]
        return times_s.min(axis=0), np.take(causes, times_s.argmin(axis=0))

    def _bands_hz(self, sending: int) -> FloatArray:
        asked_hz = self.uploads["asked_hz"][:sending]
        return np.asarray(asked_hz * min(1.0, self._total_hz / max(float(asked_hz.sum()), 1e-300)))

    def _send(self, transfers: Array, sending: int, until_s: float) -> None:
        """Let the first `sending` uploads send until one is through, or until `until_s` at the latest."""
        air = self._context.air
        uploads = self.uploads[:sending]
        own = transfers.take(uploads["device"])
        own["bandwidth_hz"] = band_hz = self._bands_hz(sending)
        edges_s, fades = self._steps(until_s, float((own["bits"] / band_hz).max()))
        own = own[:, None]
        starts_s = edges_s[:-1]
        lengths_s = np.diff(edges_s)
        power, _ = air.fading.state(own["device"], own["station"], 0, fades, starts_s)
        snr = snr_with_estimate(air.mean_snr(own, starts_s), power, air.fading.error_power)
        rates = band_hz[:, None] * np.log1p(Modulation.of(self._channel).usable(snr)) / math.log(2)
        carried = (rates * lengths_s).cumsum(axis=1)
        rows = np.arange(sending)
        last = np.minimum((carried < uploads["bits_left"][:, None]).sum(axis=1), len(lengths_s) - 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            through_s = edges_s[last + 1] + (uploads["bits_left"] - carried[rows, last]) / rates[rows, last]
        end_s = max(min(float(np.nanmin(through_s)), float(edges_s[-1])), self.now_s)
        used_s = np.clip(end_s - starts_s, 0, lengths_s)
        uploads["bits_left"] = np.where(through_s <= end_s, 0, uploads["bits_left"] - rates @ used_s)
        uploads["hertz_seconds"] += band_hz * (end_s - self.now_s)
        uploads["snr_seconds"] += snr @ used_s
        devices = uploads["device"]
        transfers["start_s"][devices] = np.fmin(transfers["start_s"][devices], self.now_s)
        transfers["airtime_s"][devices] += end_s - self.now_s
        self.now_s = end_s

    def _steps(self, until_s: float, seconds_at_one_bit: float) -> tuple[FloatArray, IntArray]:
        """The edges of the next stretches of time with a constant channel, and the number of each one's fade."""
        steady, coherence_s = self._context.world.is_steady, self._channel.coherence_s
        if steady and self._channel.fading == "none":
            end_s = min(until_s, self.now_s + 1e3 * seconds_at_one_bit)
            return np.array([self.now_s, end_s]), np.zeros(1, np.int64)
        in_a_fade = 1 if steady else math.ceil(round(coherence_s / GAIN_STEP_S, 9))
        step_s = coherence_s / in_a_fade
        steps = int(self.now_s / step_s * (1 + 1e-12)) + np.arange(_STEPS_AT_ONCE)
        steps = steps[: max(1, int((steps * step_s).searchsorted(until_s)))]
        edges_s = np.minimum(np.append(self.now_s, (steps + 1) * step_s), until_s)
        return edges_s, steps // in_a_fade % _FADE_NUMBERS

    def _end(self, transfers: Array, round: int, over: Array, status: IntArray) -> IntArray:
        uploads, self.uploads = self.uploads[over], self.uploads[~over]
        own = _with_means(transfers, uploads)
        own["status"] = status[over]
        own["end_s"] = self.now_s
        if (sent := own["airtime_s"] > 0).any():
            own["delay_s"][sent] = self._context.air.delay_s(own[sent], round, self.now_s)
        if not self._context.scenario.relays_aggregate:
            self._context.backhaul.forward(own, round, 0)
        transfers[uploads["device"]] = own
        return uploads["device"]


def _with_means(transfers: Array, uploads: Array) -> Array:
    """The transfers of `uploads`, with the SNR and the band that they had on average while on the air."""
    own = transfers.take(uploads["device"])
    sent = own["airtime_s"] > 0
    own["snr"][sent] = uploads["snr_seconds"][sent] / own["airtime_s"][sent]
    own["bandwidth_hz"][sent] = uploads["hertz_seconds"][sent] / own["airtime_s"][sent]
    return own
