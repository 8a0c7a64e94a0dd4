"""The middleware: what the radio does to each upload between the wire and the code of a receiver.

The link has planned every transfer, and each grant carries the outcome: a gain, a noise level, and perhaps a place in
a sum. The medium applies these to the values that really arrive.
"""

import math
import threading
from collections.abc import Callable
from functools import partial

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.channel.analog import add_noise, two_hop_snr
from airloom_core.links.catalogue import KEY, build_link
from airloom_core.needs import Feature
from airloom_core.randomness import Purpose, generator
from airloom_core.rows import GRANT, REPORT, Grant, UploadBatch, join_rows
from airloom_core.scenario.schema import Scenario
from airloom_core.user_calls import calling
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.chunks import CHUNK_BYTES
from airloom_core.wire.gate import Gate
from airloom_core.wire.packing import read_frame

Arrival = Callable[[], UploadBatch]
"""A frame on its way through the medium; call it once for what was received.

Small payloads are worked on by the caller, as threads that each hold the GIL for microseconds only slow one another.
"""

_VALUES_WORTH_A_THREAD = 100_000


def is_vector(payload: list[Array], values: int) -> bool:
    return len(payload) == 1 and payload[0].dtype == np.float32 and payload[0].shape == (values,)


def is_finite(values: Array) -> bool:
    """The sum of squares is the quicker test, but it can overflow although every value is finite."""
    return math.isfinite(np.vdot(values, values)) or bool(np.isfinite(values).all())


class Medium:
    """The air around one receiver, the AP or a UAV. `admit` is called from every stream's thread."""

    def __init__(self, scenario: Scenario, gate: Gate, *, at_uav: bool) -> None:
        self.gate = gate
        self.max_message_bytes = CHUNK_BYTES
        self._scenario = scenario
        self._at_uav = at_uav
        self._link = build_link(scenario)
        self._exact = Feature.BITS in self._link.gives
        self._summing = threading.Lock()
        self._waiting: dict[int, tuple[UploadBatch, list[Array]]] = {}
        self._next_summand = 0
        self._sums: Float32Array | None = None
        """Two rows: the signals as the channel leaves them, and as they were meant to arrive."""

    def reset(self, epoch: int, max_message_bytes: int) -> None:
        with self._summing:
            self.gate.reset(epoch)
            self.max_message_bytes = max_message_bytes
            self._waiting = {}
            self._next_summand = 0
            self._sums = None

    def admit(self, session: str, message: pb.Uplink) -> Arrival | None:
        """Let in the uploads of a frame that have a grant. None if there are none."""
        reports, payloads = read_frame(message.frame)
        admitted, grants = self.gate.admit(session, message.epoch, reports)
        if not admitted:
            return None
        if len(admitted) < len(reports):
            reports = reports[admitted]
            payloads = [payloads[upload] for upload in admitted]
        arrival = partial(self._receive, message.epoch, UploadBatch(grants, reports, payloads))
        if grants["values"][0] < _VALUES_WORTH_A_THREAD:
            return arrival
        received = arrival()
        return lambda: received

    def _receive(self, epoch: int, received: UploadBatch) -> UploadBatch:
        grants, reports, payloads = received
        sent = payloads.copy()
        if not self._exact:
            for row, grant in enumerate(map(Grant._make, grants.tolist())):
                if grant.side_only:
                    continue
                if self._at_uav or not grant.station:
                    payloads[row] = self._first_hop(grant, reports[row], payloads[row])
                elif not grant.sum_size:
                    payloads[row] = self._backhaul(grant, reports[row], payloads[row])
        if not grants["sum_size"].any():
            return received
        summed: list[UploadBatch] = []
        with self._summing:
            for n in range(len(grants)) if epoch == self.gate.epoch else ():
                upload = UploadBatch(grants[n : n + 1], reports[n : n + 1], payloads[n : n + 1])
                summed += self._superpose(upload, sent[n])
        return UploadBatch(
            join_rows([each.grants for each in summed], GRANT),
            join_rows([each.reports for each in summed], REPORT),
            [each.payloads[0] for each in summed],
        )

    def _first_hop(self, grant: Grant, report: np.void, payload: list[Array]) -> list[Array]:
        report["inverse_variance"] = grant.inverse_variance
        if not is_vector(payload, grant.values):
            report["malformed"] = True
            return []
        with calling(KEY, self._link, self._scenario.seed, round=grant.round, device=grant.device):
            values = np.asarray(self._link.distort(payload[0], grant), np.float32)
        if grant.sum_size:  # noise is added once, to the whole sum
            return [values]
        return [self._noisy(values, grant, grant.inverse_variance, Purpose.NOISE)]

    def _backhaul(self, grant: Grant, report: np.void, payload: list[Array]) -> list[Array]:
        """The relay amplifies and forwards, which adds noise if its hop has a finite SNR."""
        backhaul_db = self._scenario.relay.backhaul_snr_db
        if backhaul_db is None or not is_vector(payload, grant.values):
            return payload
        snr = 10 ** (backhaul_db / 10)
        if grant.sum_size:  # the relay amplifies the sum to unit power
            snr /= max(float(np.square(payload[0], dtype=float).mean()), 1e-60)
        first = grant.inverse_variance
        report["inverse_variance"] = two_hop_snr(first, snr) if first < math.inf else snr
        return [self._noisy(payload[0], grant, snr, Purpose.BACKHAUL_NOISE)]

    def _noisy(self, values: Float32Array, grant: Grant, snr: float, purpose: Purpose) -> Float32Array:
        if snr == math.inf:
            return values
        device = 0 if grant.sum_size else grant.device  # a sum has one noise, whoever comes last
        rng = generator(self._scenario.seed, purpose, device, grant.round, grant.slot)
        return add_noise(values, snr, rng)

    def _superpose(self, upload: UploadBatch, sent: list[Array]) -> list[UploadBatch]:
        """Add signals up in the order of their grants. Only the last upload keeps a payload: the noisy sum."""
        grant = Grant._make(upload.grants.item())
        if not grant.sum_size or (grant.station and not self._at_uav):
            return [upload]
        self._waiting[grant.sum_index] = upload, sent
        summed = []
        while self._next_summand in self._waiting:
            upload, sent = self._waiting.pop(self._next_summand)
            grant = Grant._make(upload.grants.item())
            payload = upload.payloads[0]
            if self._sums is None:
                self._sums = np.zeros((2, grant.values), np.float32)
            if not (is_vector(payload, grant.values) and is_finite(payload[0])):
                upload.reports["malformed"] = True
            elif self._exact:
                self._sums[0] += payload[0] * grant.gain
            else:
                self._sums[0] += payload[0]
                self._sums[1] += sent[0] * (grant.gain if math.isnan(grant.amplitude) else grant.amplitude)
            upload.payloads[0] = []
            self._next_summand += 1
            if self._next_summand == grant.sum_size:
                upload.payloads[0] = self._finish_sum(grant, upload.reports[0], *self._sums)
                self._sums = None
                self._next_summand = 0
            summed.append(upload)
        return summed

    def _finish_sum(
        self, grant: Grant, report: np.void, faded: Float32Array, clean: Float32Array
    ) -> list[Array]:
        """A UAV adds the second hop's noise to a sum too, so that the error is whole and no clean value leaves it."""
        payload = [self._noisy(faded, grant, grant.inverse_variance, Purpose.NOISE)]
        if not self._exact:
            payload = self._backhaul(grant, report, payload) if self._at_uav else payload
            report["sum_error"] = np.square(payload[0] - clean, dtype=float).mean()
        return payload
