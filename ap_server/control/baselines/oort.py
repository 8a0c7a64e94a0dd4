"""Oort (Lai et al., 2021): prefer devices with a high loss that are quick enough, and keep trying new ones."""

import math

import numpy as np

from airloom_core.arrays import FloatArray, IntArray
from airloom_core.needs import Feature, declares
from ap_server.control.observation import Observation
from ap_server.engine.meter import Outcome
from ap_server.engine.orders import Orders

_PACER_STEP = 5  # percentile points
_PACER_CHANGE = 0.1


@declares(needs=[Feature.LOSSES, Feature.SYNCHRONOUS_ROUNDS])
class Oort:
    remembers = ("_utility", "_duration_s", "_last_used", "_totals", "_percentile")

    def __init__(
        self,
        overcommit: float = 1.3,
        penalty: float = 2.0,
        percentile: float = 30.0,
        pacer_rounds: int = 20,
        exploration: float = 0.9,
        exploration_decay: float = 0.98,
        min_exploration: float = 0.3,
    ) -> None:
        self._overcommit, self._penalty, self._pacer_rounds = overcommit, penalty, pacer_rounds
        self._exploration = exploration, exploration_decay, min(min_exploration, exploration)
        self._percentile = percentile
        self._utility, self._duration_s, self._last_used = np.zeros(0), np.zeros(0), np.zeros(0)
        """For each device; the last is 0 until it has been tried."""
        self._totals: list[float] = []
        """The utility of each of the recent rounds."""

    def __call__(self, seen: Observation) -> Orders:
        if not self._last_used.size:
            self._utility, self._duration_s, self._last_used = (np.zeros(len(seen.samples)) for _ in range(3))
        count = min(round(self._overcommit * seen.count), len(seen.devices))
        band_hz = seen.total_bandwidth_hz / (count if seen.divides_band else 1)
        expected_s = seen.compute_s() + seen.upload_s(band_hz)
        trained = np.minimum(seen.samples, seen.samples_per_round)
        if seen.last:
            self._learn(seen.last, trained, expected_s)
        devices = seen.devices
        tried = self._last_used[seen.devices] > 0
        duration_s = np.where(tried, self._duration_s[devices], expected_s[devices])
        preferred_s = float(np.percentile(duration_s, self._percentile, method="lower"))
        speed = np.where(duration_s > preferred_s, preferred_s / duration_s, 1.0) ** self._penalty
        known, untried = devices[tried], devices[~tried]
        first, decay, least = self._exploration
        share = max(first * decay ** (seen.round - 1), least)
        exploring = min(max(round(share * count), count - len(known)), len(untried))
        merit = scores(self._utility[known], self._last_used[known], seen.round) * speed[tried]
        picked = np.append(
            draw(known, merit, count - exploring, seen.rng),
            draw(untried, trained[untried] * speed[~tried], exploring, seen.rng),
        )
        log = {"preferred_s": preferred_s, "exploring": exploring}
        return Orders(picked, band_hz if seen.divides_band else None, keep=seen.count, log=log)

    def _learn(self, last: Outcome, trained: IntArray, expected_s: FloatArray) -> None:
        """A device that was asked and did not deliver gets the mean utility of those that did."""
        asked, delivered = last.devices, last.delivered
        utility = np.nan_to_num(trained * last.loss_rms, posinf=0)
        self._utility[asked] = np.where(delivered, utility, utility.sum() / max(delivered.sum(), 1))[asked]
        undelivered_s = np.maximum(expected_s, last.duration_s)
        self._duration_s[asked] = np.where(delivered, last.arrival_s - last.start_s, undelivered_s)[asked]
        self._last_used[asked] = last.round
        self._totals.append(float(utility.sum()))
        if len(self._totals) == 2 * self._pacer_rounds:
            before = sum(self._totals[: self._pacer_rounds])
            self._totals = self._totals[self._pacer_rounds :]
            if abs(sum(self._totals) - before) < _PACER_CHANGE * before:
                self._percentile = min(self._percentile + _PACER_STEP, 100)


def scores(utility: FloatArray, last_used: FloatArray, round: int) -> FloatArray:
    """Utility, clipped at its 90th percentile and scaled to 0–1, plus a bonus for a long wait."""
    if not utility.size:
        return utility
    clipped = np.minimum(utility, np.percentile(utility, 90))
    scaled = (clipped - clipped.min()) / (np.ptp(clipped) or 1)
    return np.asarray(scaled + np.sqrt(0.1 * math.log(round) / last_used))


def draw(devices: IntArray, weights: FloatArray, count: int, rng: np.random.Generator) -> IntArray:
    """Draw without repeats, in proportion to weight, as the earliest of exponential times with these rates."""
    return devices[np.argsort(-weights / rng.exponential(size=len(devices)), kind="stable")[:count]]
