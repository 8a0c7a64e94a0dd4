"""Over-the-air aggregation: a station's devices all send in one block, and it hears only their sum."""

import time
from typing import Any

import numpy as np

from airloom_core.arrays import Array, BoolArray, FloatArray
from airloom_core.channel.transceivers import Design, DesignResult, Senders, Transceiver, reception
from airloom_core.errors import RunFailed
from airloom_core.links.link import Link
from airloom_core.links.transfers import Status, Uploads
from airloom_core.randomness import Purpose, generator
from airloom_core.user_calls import calling, is_built_in

TRANSCEIVER_KEY = "channel.transceiver"
SOLVER_COLUMN = "solver_wall_time_s"
_FULL_POWER = 1 + 1e-9


class AircompLink(Link):
    """Subclass this and override `channels` to change how signals travel, as a reflecting surface does."""

    gives = frozenset()
    reads_scales = True
    transceiver: Transceiver
    """What `channel.transceiver` names. It is set as soon as the link is built."""

    @property
    def counts_noise(self) -> bool:  # type: ignore[override]
        kind = type(self)
        is_plain = (kind.plan, kind.encode, kind.distort) == (AircompLink.plan, Link.encode, Link.distort)
        return is_plain and self.scenario.channel.transceiver == "fixed_gain"

    def channels(self, uploads: Uploads, transfers: Array, time_s: float) -> tuple[Array, Array]:
        """The true and the estimated channels of `transfers`, which all go to one station, at `time_s`.

        Each has a row for each transfer and a column for each antenna. `|channel|²` is a power gain, with path loss.
        """
        return uploads.air.channels(transfers, uploads.round, time_s)

    def plan(self, uploads: Uploads) -> Array:
        transfers = uploads.transfers()
        turns = [transfers["station"] == station for station in sorted(set(transfers["station"].tolist()))]
        if any(np.ptp(transfers["bandwidth_hz"][own]) for own in turns):
            raise RunFailed(
                f"over the air, signals add up on one band, but round {uploads.round} orders a different "
                "bandwidth_hz for devices of one station"
            )
        blocks_s = [uploads.values / float(transfers["bandwidth_hz"][own][0]) for own in turns]
        start_s, late = uploads.common_start(sum(blocks_s) + self.longest_delay_s(uploads))
        transfers["status"][late] = Status.LATE
        for turn, (own, block_s) in enumerate(zip(turns, blocks_s, strict=True)):
            transfers["end_s"][own] = start_s + block_s
            ready = own & (transfers["status"] == Status.DELIVERED)
            if ready.any():
                self._plan_sum(uploads, transfers, ready, start_s)
            sending = own & (transfers["status"] == Status.DELIVERED)
            transfers["block"][sending if sending.any() else own] = turn  # it may pass unused
            transfers["start_s"][sending], transfers["airtime_s"][sending] = start_s, block_s
            transfers["delay_s"][sending] = uploads.air.delay_s(transfers[sending], uploads.round, start_s)
            transfers["slot"][own] += turn  # each station has noise of its own
            start_s += block_s
        return transfers

    def _plan_sum(self, uploads: Uploads, transfers: Array, ready: BoolArray, start_s: float) -> None:
        """Say which of one station's `ready` devices send, and what the receiver makes of them."""
        rows = np.flatnonzero(ready)
        channels, status = self._screen(uploads, transfers[rows], start_s)
        status[uploads.leaves_s[rows] <= start_s] = Status.OUT_OF_REACH
        transfers["status"][rows] = status
        rows = rows[status == Status.DELIVERED]
        channels = channels[:, status == Status.DELIVERED]
        if not (total := uploads.weight[rows].sum()):
            transfers["status"][rows] = Status.TRUNCATED
            return
        weights = uploads.weight[rows] / total
        scales = self._scales(uploads, rows)
        result = self._receive(uploads, transfers[rows], channels, weights, scales)
        sends = (result.power_share > 0) | (weights * scales == 0)
        if not (share := 1.0 if sends.all() else float(weights[sends].sum())):
            sends[:] = False
            share = 1.0
        senders = transfers[rows]
        amplitudes = weights * scales * sends / share
        senders["power_w"] *= result.power_share
        senders["amplitude"] = amplitudes
        senders["gain"] = result.gain / share
        senders["summed"] = True
        senders["inverse_variance"] = inverse_variance = share**2 / max(result.variance, np.finfo(float).tiny)
        senders["snr"] = inverse_variance * float(amplitudes @ amplitudes)
        senders["best_snr"] = result.best_snr
        transfers[rows[sends]] = senders[sends]
        transfers["status"][rows[~sends]] = Status.TRUNCATED

    def _screen(self, uploads: Uploads, transfers: Array, time_s: float) -> tuple[Array, Array]:
        """The true and the estimated channels, scaled to unit noise and full power, and each device's status."""
        air, channel = uploads.air, self.scenario.channel
        channels = _checked_channels(self.channels(uploads, transfers.copy(), time_s), len(transfers))
        gain = np.square(np.abs(channels[1])).sum(axis=1)
        status = transfers["status"].copy()
        if channel.transceiver in ("inversion", "fixed_gain"):
            status[gain < 10 ** (channel.truncation_db / 10) * air.gain(transfers, time_s)] = Status.TRUNCATED
        status[gain == 0] = Status.OUT_OF_REACH
        noise_w = air.noise_w_per_hz * transfers["bandwidth_hz"]
        return channels * np.sqrt(transfers["power_w"] / noise_w)[:, None], status

    def _scales(self, uploads: Uploads, rows: Array) -> FloatArray:
        """What the signals of unit power stand for."""
        return uploads.scale[rows]

    def _receive(
        self, uploads: Uploads, transfers: Array, channels: Array, weights: FloatArray, scales: FloatArray
    ) -> DesignResult:
        (true, estimated), station = channels, int(transfers["station"][0])
        seed = self.scenario.seed
        block = int(transfers["slot"][0]) + station
        senders = Senders(
            round=uploads.round,
            payload=uploads.payload,
            devices=transfers["device"].copy(),
            channels=estimated,
            weights=weights.copy(),
            scales=scales.copy(),
            power_w=transfers["power_w"].copy(),
            rng=generator(seed, Purpose.TRANSCEIVER, 0, uploads.round, block),
        )
        began = time.perf_counter()
        with calling(TRANSCEIVER_KEY, self.transceiver, seed, round=uploads.round, block=block):
            design = self.transceiver(senders)
        uploads.log[SOLVER_COLUMN] = uploads.log.get(SOLVER_COLUMN, 0.0) + time.perf_counter() - began
        if not is_built_in(self.transceiver):
            design = _checked_design(design, uploads.round, transfers, true.shape[1])
        return reception(design, true)


def _checked_channels(given: Any, count: int) -> Array:
    try:
        channels = np.asarray(given, complex)
    except (TypeError, ValueError):
        channels = np.zeros(0)
    if channels.ndim != 3 or channels.shape[:2] != (2, count) or not np.isfinite(channels).all():
        raise RunFailed(
            f"channel.uplink: channels must return the true and the estimated channels, as two finite arrays of "
            f"shape ({count}, antennas)"
        )
    return channels


def _checked_design(given: Any, round: int, transfers: Array, antennas: int) -> Design:
    where = f"{TRANSCEIVER_KEY}, round {round}"
    try:
        transmit, combiner, receive = (np.asarray(part, complex) for part in given)
    except (TypeError, ValueError):
        raise RunFailed(f"{where}: it must return (transmit, combiner, receive), not {given!r:.80}") from None
    for name, part, size, each in (
        ("transmit", transmit, len(transfers), "a number for each sender"),
        ("combiner", combiner, antennas, "a number for each antenna"),
        ("receive", receive, 1, "one number"),
    ):
        if part.size != size:
            raise RunFailed(f"{where}: {name} must be {each}, {size} in all, but has shape {part.shape}")
        if not np.isfinite(part).all():
            raise RunFailed(f"{where}: {name} is not finite")
    share = np.abs(transmit.ravel()) ** 2
    for row in np.flatnonzero(share > _FULL_POWER)[:1]:
        device = transfers["device"][row]
        limit_w = transfers["power_w"][row]
        raise RunFailed(
            f"{where}: device {device} would send at {share[row] * limit_w:g} W, past its limit of "
            f"{limit_w:g} W; |transmit| must be at most 1"
        )
    if not (receive.any() and combiner.any()):
        raise RunFailed(f"{where}: neither receive nor the whole combiner may be 0")
    scale = complex(receive.item())  # its phase goes into the combiner
    return Design(transmit.ravel(), combiner.ravel() * (scale / abs(scale)).conjugate(), abs(scale))
