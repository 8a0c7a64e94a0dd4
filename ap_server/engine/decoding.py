"""From the payloads that arrive to updates: expanding, checking, and combining copies or a sum."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray, IntArray
from airloom_core.channel.analog import Combiner
from airloom_core.links.catalogue import KEY
from airloom_core.links.transfers import Status
from airloom_core.needs import Feature
from airloom_core.user_calls import calling
from airloom_core.wire.payloads import decode_payload
from ap_server.engine.context import Context
from ap_server.engine.workload import Workload


class Update(NamedTuple):
    """A device's change to the model, as the AP received it."""

    device: int
    """-1 for a sum of several devices' changes."""
    values: Float32Array
    weight: float
    """Above 0, and not normalised."""


class Decoder:
    """Turns payloads into updates, and marks in `transfers` what it rejects.

    A payload that the link lost goes no further than this. `weights` has an entry for each transfer.
    """

    def __init__(
        self,
        context: Context,
        workload: Workload,
        payload: str,
        round: int,
        transfers: Array,
        weights: FloatArray,
    ) -> None:
        self._scenario = context.scenario
        self._link = context.link
        self._round = round
        self._values = workload.values
        self._transfers = transfers
        self._compressor = workload.compressor if payload == "update" else None
        self._exact = Feature.BITS in context.link.gives
        self._weights = weights
        self._pending: tuple[int, Combiner, float] | None = None
        """The last device's copies, of which more may come."""
        self._sums: dict[int, tuple[Float32Array, float, float]] = {}
        """By station: the sum, the variance of its noise and its error."""
        self.measured: dict[str, float] = {}
        """Columns of rounds.csv about the average of the sums, once `rest` is over."""
        self.contributors: list[int] = []
        """The devices whose payload has gone into an update so far."""

    def updates(self, rows: IntArray, reports: Array, payloads: list[list[Array]]) -> Iterator[Update]:
        """The updates that are complete once the transfers `rows` have come."""
        transfers = self._transfers
        own = transfers.take(rows)
        if self._scenario.relay.backhaul_snr_db is not None and not self._exact:
            self._add_second_hop(rows, reports["inverse_variance"])
        malformed = reports["malformed"] | (reports["bits"] > own["bits"]) & self._exact
        columns = rows, own["status"], own["summed"], malformed, self._weights[rows]
        told = reports[["device", "scale", "inverse_variance", "sum_error"]].tolist()
        payloads.reverse()
        delivered = int(Status.DELIVERED)
        maximal_ratio = self._scenario.allocation.combining == "mrc"
        for row, status, summed, broken, weight, (device, scale, snr, error) in zip(
            *(column.tolist() for column in columns), told, strict=True
        ):
            payload = payloads.pop()  # so that a large one is freed as soon as it is used
            if summed and payload:
                self._sums[int(transfers["station"][row])] = payload[0], 1 / snr, error
            if status != delivered or (summed and not broken):
                continue
            if broken or (values := self._decode(payload, device, scale)) is None:
                transfers["status"][row] = Status.REJECTED
            elif self._pending and self._pending[0] == device:
                self._pending[1].add(values, snr)
            elif weight and self._exact:
                self.contributors.append(device)
                yield Update(device, values, weight)
            elif weight:
                yield from self._flush()
                self._pending = (device, Combiner(maximal_ratio, values, snr), weight)

    def _add_second_hop(self, rows: IntArray, inverse_variance: FloatArray) -> None:
        """Lower the recorded SNRs by the noise that a UAV added. A sum's last report tells it for all its rows."""
        transfers = self._transfers
        for row, ratio in zip(rows, inverse_variance / transfers["inverse_variance"][rows], strict=True):
            if ratio < 1 and transfers["summed"][row]:
                in_the_sum = transfers["summed"] & (transfers["station"] == transfers["station"][row])
                transfers["snr"][in_the_sum] *= ratio
            elif ratio < 1:
                transfers["snr"][row] *= ratio

    def rest(self) -> Iterator[Update]:
        yield from self._flush()
        transfers = self._transfers
        total = 0.0
        squares = np.zeros(2)
        for station, (signal, variance, error) in sorted(self._sums.items()):
            planned = transfers["summed"] & (transfers["station"] == station)
            arrived = planned & (transfers["status"] == Status.DELIVERED)
            if not (weight := float(self._weights[arrived].sum())):
                continue
            self.contributors = sorted({*self.contributors, *transfers["device"][arrived].tolist()})
            planned_weight = float(self._weights[planned].sum())
            with calling(KEY, self._link, self._scenario.seed, round=self._round, block=station):
                values = self._link.decode_sum(
                    signal, weight / planned_weight, float(transfers["amplitude"][planned].sum())
                )
            yield Update(-1, np.asarray(values, np.float32), weight)
            total = total + weight
            squares = squares + np.array([variance, error]) * planned_weight**2
        if total and not self._exact:
            noise_variance, sum_error = (squares / total**2).tolist()
            self.measured = {"noise_variance": noise_variance, "sum_error": sum_error}

    def _flush(self) -> Iterator[Update]:
        if self._pending:
            (device, copies, weight), self._pending = self._pending, None
            self.contributors.append(device)
            yield Update(device, copies.values, weight)

    def _decode(self, payload: list[Array], device: int, scale: float) -> Float32Array | None:
        return decode_payload(self._link, self._compressor, payload, self._values, scale, self._round, device)
