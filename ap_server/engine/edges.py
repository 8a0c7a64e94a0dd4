"""The AP's side of UAVs that aggregate: which uploads each one averages, and the mean that comes of it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from airloom_core.arrays import Array, BoolArray, FloatArray, IntArray
from airloom_core.links.transfers import Status
from airloom_core.wire.medium import is_vector
from ap_server.engine.decoding import Update


def station_of(update: Update) -> int:
    """The station that an update came through, if UAVs aggregate. A single device's came to the base station."""
    return -1 - update.device if update.device < 0 else 0


def places_in_sums(stations: IntArray, summed: BoolArray) -> tuple[IntArray, IntArray]:
    """For each grant that is part of its station's sum: its number in that sum, and the sum's size. Otherwise 0."""
    places, sizes = np.zeros((2, len(stations)), np.int64)
    for station in np.flatnonzero(np.bincount(stations[summed])).tolist():
        own = np.flatnonzero(summed & (stations == station))
        places[own] = np.arange(len(own))
        sizes[own] = len(own)
    return places, sizes


class EdgeMeans:
    """For the transfers `rows`, which are to be fetched in that order. The arrays have an entry for every transfer.

    Each mean is Σ weight·factor·update ÷ Σ weight, over the uploads that the UAV does not reject.
    """

    def __init__(
        self,
        transfers: Array,
        rows: IntArray,
        weights: FloatArray,
        values: int,
        factors: FloatArray | float = 1.0,
    ) -> None:
        self._transfers, self._values, self._weights = transfers, values, weights
        self.averaged = np.zeros(len(transfers), bool)
        self.averaged[rows] = transfers["station"][rows] > 0
        stations = transfers["station"][rows]
        self._totals = np.bincount(stations, weights[rows])
        places, sizes = places_in_sums(stations, stations > 0)
        edge_weight = (weights * factors)[rows] / np.maximum(self._totals[stations], np.finfo(float).tiny)
        self.grant_columns: dict[str, Any] = {
            "edge_index": places,
            "edge_size": sizes,
            "edge_weight": edge_weight,
        }

    def updates(self, rows: IntArray, reports: Array, payloads: list[list[Array]]) -> Iterator[Update]:
        """The means that are complete once the transfers `rows` have come. Only averaged ones count."""
        averaged = self.averaged[rows]
        status = self._transfers["status"]
        status[rows[averaged & reports["malformed"]]] = Status.REJECTED
        for place in [place for place, payload in enumerate(payloads) if payload and averaged[place]]:
            station = int(self._transfers["station"][rows[place]])
            own = self.averaged & (self._transfers["station"] == station)
            if not is_vector(payloads[place], self._values):
                status[own] = Status.REJECTED
            elif weight := float(self._weights[own & (status == Status.DELIVERED)].sum()):
                yield Update(-1 - station, payloads[place][0] * float(self._totals[station] / weight), weight)

    def contributors(self) -> IntArray:
        used = self.averaged & (self._transfers["status"] == Status.DELIVERED) & (self._weights > 0)
        return self._transfers["device"].compress(used)


def weights_of_copies(transfers: Array, weights: FloatArray, maximal_ratio: bool) -> FloatArray:
    """Each device's weight, shared among its delivered copies as the AP would combine them."""
    delivered = transfers["status"] == Status.DELIVERED
    shares = delivered * (transfers["inverse_variance"] if maximal_ratio else 1.0)
    totals = np.bincount(transfers["device"], shares)[transfers["device"]]
    return np.asarray(weights * shares / np.maximum(totals, np.finfo(float).tiny))
