"""Fetching the payloads of planned transfers, and turning them into updates."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.links.transfers import Status
from airloom_core.needs import Feature
from airloom_core.rows import new_grants
from ap_server.engine.context import Context
from ap_server.engine.decoding import Decoder, Update
from ap_server.engine.edges import EdgeMeans, places_in_sums, weights_of_copies
from ap_server.engine.exchange import Fetched
from ap_server.engine.workload import Workload

_PLANNED = ("station", "power_w", "slot", "gain", "amplitude", "inverse_variance")


class Reception:
    """Fetches and decodes payloads, and marks rejected ones in `transfers`. `weights` has an entry for each."""

    def __init__(
        self,
        context: Context,
        workload: Workload,
        payload: str,
        round: int,
        transfers: Array,
        weights: FloatArray,
    ) -> None:
        self._context, self._workload, self._payload = context, workload, payload
        self._transfers, self._weights = transfers, weights
        self.decoder = Decoder(context, workload, payload, round, transfers, weights)
        self._edges: EdgeMeans | None = None
        self._factors: FloatArray | None = None

    def fetch(self, rows: IntArray, factors: FloatArray | None = None, **columns: Any) -> Iterator[Fetched]:
        """Ask for the payloads of `rows`, with further `columns` for their grants.

        On an uplink that carries bits, `factors` may give a number to scale each transfer's update by.
        """
        scenario = self._context.scenario
        self._factors = factors
        own = self._transfers.take(rows)
        devices, summed = own["device"], own["summed"]
        columns |= {name: own[name] for name in _PLANNED}
        if Feature.BITS not in self._context.link.gives:
            columns["more"] = np.append(devices[1:] == devices[:-1], False)[: len(devices)]
            if summed.any():
                columns["sum_index"], columns["sum_size"] = places_in_sums(own["station"], summed)
        if scenario.relays_aggregate and own["station"].any():
            weights = self._weights
            if Feature.COPIES in self._context.link.gives:
                weights = weights_of_copies(self._transfers, weights, scenario.allocation.combining == "mrc")
            self._edges = EdgeMeans(
                self._transfers, rows, weights, self._workload.values, 1.0 if factors is None else factors
            )
            columns |= self._edges.grant_columns | {"compressed": self._payload == "update"}
        return self._context.exchange.fetch(new_grants(devices, values=self._workload.values, **columns))

    def updates(
        self, rows: IntArray, fetched: Iterator[Fetched], see: Callable[[IntArray, Array], None]
    ) -> Iterator[Update]:
        """`see` is shown the rows and the reports of each batch, before its payloads are used."""
        means: list[Update] = []  # they go last, as the order of a sum must not depend on where batches end
        for batch in fetched:
            own = rows[batch.rows]
            reports = batch.reports
            payloads = batch.payloads
            see(own, reports)
            if self._edges:
                means += self._edges.updates(own, reports, payloads)
                single = np.flatnonzero(~self._edges.averaged[own])
                own = own[single]
                reports = reports[single]
                payloads = [payloads[place] for place in single.tolist()]
            updates = self.decoder.updates(own, reports, payloads) if len(own) else iter(())
            yield from updates if self._factors is None else self._scaled(own, list(updates), self._factors)
        yield from self.decoder.rest()
        yield from means

    @property
    def contributors(self) -> IntArray:
        """The devices whose payload was used."""
        contributors = np.array(self.decoder.contributors, np.int64)
        return np.union1d(contributors, self._edges.contributors()) if self._edges else contributors

    def _scaled(self, rows: IntArray, updates: list[Update], factors: FloatArray) -> Iterator[Update]:
        used = rows[(self._transfers["status"][rows] == Status.DELIVERED) & (self._weights[rows] > 0)]
        for update, factor in zip(updates, factors[used].tolist(), strict=True):
            yield update if factor == 1 else update._replace(values=update.values * factor)
