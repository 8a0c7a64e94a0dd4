"""The middleware: what the radio does to each upload between the wire and the code of a receiver."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray, IntArray
from airloom_core.channel import analog, digital
from airloom_core.channel.fading import Fading
from airloom_core.channel.gate import Gate
from airloom_core.randomness import Purpose, generator
from airloom_core.scenario.schema import Scenario
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.chunks import CHUNK_BYTES
from airloom_core.wire.tensors import Malformed, read_tensor

DELIVERED, CUT_OFF, MALFORMED = pb.Hop.DELIVERED, pb.Hop.CUT_OFF, pb.Hop.MALFORMED


@dataclass(slots=True)
class Reception:
    """An upload as its receiver knows it. The last six fields are those of the wire's `Hop`."""

    grant: pb.Grant
    side: pb.Side
    payload: list[Array] = field(default_factory=list)
    outcome: int = DELIVERED
    snr: float = math.inf
    bits: int = 0
    retransmissions: int = 0
    start_s: float = 0.0
    airtime_s: float = 0.0

    @property
    def arrival_s(self) -> float:
        return self.start_s + self.airtime_s + self.grant.delay_s

    def lose(self, outcome: int) -> None:
        self.outcome, self.payload = outcome, []


Arrival = Callable[[], list[Reception]]
"""A frame on its way through the medium; call it once for what was received.

Small payloads are worked on by the caller, as threads that each hold the GIL for microseconds only slow one another.
"""
_VALUES_WORTH_A_THREAD = 100_000

HOP_FIELDS = tuple(pb.Hop.DESCRIPTOR.fields_by_name)


def is_vector(payload: list[Array], values: int) -> bool:
    return len(payload) == 1 and payload[0].dtype == np.float32 and payload[0].shape == (values,)


class Medium:
    """The air around one receiver, the AP or the UAV. `admit` is called from every stream's thread."""

    def __init__(self, scenario: Scenario, gate: Gate, *, at_uav: bool) -> None:
        self.gate = gate
        self.max_message_bytes = CHUNK_BYTES
        self._scenario, self._channel, self._at_uav = scenario, scenario.channel, at_uav
        self._fading = Fading(scenario.channel, scenario.seed)
        self._summing = threading.Lock()
        self._waiting: dict[int, Reception] = {}
        self._next_summand = 0
        self._sum: Float32Array | None = None

    def reset(self, epoch: int, max_message_bytes: int) -> None:
        with self._summing:
            self.gate.reset(epoch)
            self.max_message_bytes = max_message_bytes
            self._waiting, self._next_summand, self._sum = {}, 0, None

    def admit(self, session: str, message: pb.Uplink) -> Arrival | None:
        """Let in the uploads of a frame that have a grant. None if there are none."""
        self.gate.wait_for_grants(message)
        if not (admitted := self.gate.admit(session, message)):
            return None
        if admitted[0][0].values < _VALUES_WORTH_A_THREAD:
            return partial(self._receive, message.epoch, admitted)
        return self._receive(message.epoch, admitted).copy

    def _receive(self, epoch: int, admitted: list[tuple[pb.Grant, pb.Upload]]) -> list[Reception]:
        receptions = [self._carry(grant, upload) for grant, upload in admitted]
        if self._channel.uplink == "aircomp":
            with self._summing:
                if epoch != self.gate.epoch:
                    return []
                return [summed for heard in receptions for summed in self._superpose(heard)]
        first_hops = [heard for heard in receptions if heard.bits and heard.grant.via_uav == self._at_uav]
        if first_hops and self._channel.uplink == "digital":
            self._digital(first_hops)
        return receptions

    def _carry(self, grant: pb.Grant, upload: pb.Upload) -> Reception:
        side = pb.Side()
        side.CopyFrom(upload.side)  # a reference would keep the whole frame alive
        reception = Reception(grant, side)
        if grant.side_only:
            return reception
        try:
            reception.payload = [read_tensor(tensor) for tensor in upload.payload]
        except Malformed:
            reception.lose(MALFORMED)
        if grant.via_uav and not self._at_uav:
            self._backhaul(reception, upload.hop)
            return reception
        reception.start_s = grant.start_s + side.processed * grant.seconds_per_sample
        if self._channel.uplink in ("analog", "aircomp"):
            self._analog(reception)
        else:
            reception.bits = 8 * sum(array.nbytes for array in reception.payload)
            if not reception.bits:
                reception.lose(MALFORMED)
        if grant.cut_off_s and reception.start_s > grant.cut_off_s:
            reception.lose(CUT_OFF)
        return reception

    def _analog(self, reception: Reception) -> None:
        grant = reception.grant
        reception.snr, reception.airtime_s = grant.snr, grant.values / grant.bandwidth_hz
        if not is_vector(reception.payload, grant.values):
            reception.lose(MALFORMED)
            return
        if grant.gain != 1:
            reception.payload = [reception.payload[0] * grant.gain]
        if not grant.sum_size:
            self._add_noise(reception, grant.snr, Purpose.NOISE)

    def _add_noise(self, reception: Reception, snr: float, purpose: Purpose) -> None:
        grant = reception.grant
        device = 0 if grant.sum_size else grant.device  # a sum has one noise, whoever comes last
        rng = generator(self._scenario.seed, purpose, device, grant.round, grant.slot)
        reception.payload = [analog.add_noise(reception.payload[0], snr, rng)]

    def _superpose(self, reception: Reception) -> list[Reception]:
        """Add signals up in the order of their grants. Only the last reception has a payload: the noisy sum."""
        if not reception.grant.sum_size or reception.grant.via_uav != self._at_uav:
            return [reception]
        self._waiting[reception.grant.sum_index] = reception
        summed = []
        while self._next_summand in self._waiting:
            reception = self._waiting.pop(self._next_summand)
            if self._sum is None:
                self._sum = np.zeros(reception.grant.values, np.float32)
            if reception.payload and np.isfinite(reception.payload[0]).all():
                self._sum += reception.payload.pop()
            else:
                reception.lose(MALFORMED)
            self._next_summand += 1
            if self._next_summand == reception.grant.sum_size:
                reception.payload, self._sum, self._next_summand = [self._sum], None, 0
                self._add_noise(reception, reception.snr, Purpose.NOISE)
            summed.append(reception)
        return summed

    def _digital(self, receptions: list[Reception]) -> None:
        """Work out the airtimes of a frame's uploads together. Open grants are all of one round."""
        channel, round = self._channel, receptions[0].grant.round
        columns = np.array([self._upload(reception) for reception in receptions]).T
        bits_per_hz, limit_s, mean_snr, start_s = columns[:4]
        device, via_uav, slot = columns[4:].astype(np.int64)

        def snr_in(uploads: IntArray, intervals: IntArray) -> FloatArray:
            times_s = start_s[uploads] + intervals * channel.coherence_s
            power, _ = self._fading.state(
                device[uploads], via_uav[uploads], round, slot[uploads] + intervals, times_s
            )
            return digital.snr_with_estimate(mean_snr[uploads], power, self._fading.error_power)

        if channel.fading == "none":
            airtime = digital.steady_airtime(bits_per_hz, mean_snr, limit_s)
        else:
            airtime = digital.fading_airtime(bits_per_hz, snr_in, channel.coherence_s, limit_s)
        for reception, seconds, through, snr in zip(
            receptions, *(array.tolist() for array in airtime), strict=True
        ):
            reception.airtime_s, reception.snr = seconds, snr
            if not through:
                reception.lose(CUT_OFF)

    def _upload(self, reception: Reception) -> tuple[float, ...]:
        """Draw a digital upload's packet errors, and give all that sets its airtime."""
        grant, channel, bits = reception.grant, self._channel, reception.bits
        if channel.packet_error_rate:
            rng = generator(self._scenario.seed, Purpose.PACKETS, grant.device, grant.round, grant.slot)
            reception.retransmissions, more = digital.resent(
                bits, channel.packet_bits, channel.packet_error_rate, rng
            )
            bits += more
        if grant.cut_off_s:
            limit_s = max(0.0, grant.cut_off_s - reception.start_s)
        else:
            limit_s = reception.bits / (digital.HOPELESS_BITS_PER_S_PER_HZ * grant.bandwidth_hz)
        return (
            bits / grant.bandwidth_hz,
            limit_s,
            grant.snr,
            reception.start_s,
            grant.device,
            grant.via_uav,
            grant.slot,
        )

    def _backhaul(self, reception: Reception, hop: pb.Hop) -> None:
        """The second hop, which adds noise to analog values if it has a finite SNR."""
        for name in HOP_FIELDS:
            setattr(reception, name, getattr(hop, name))
        backhaul_db, grant = self._scenario.relay.backhaul_snr_db, reception.grant
        if backhaul_db is None or self._channel.uplink not in ("analog", "aircomp"):
            return
        snr = 10 ** (backhaul_db / 10)
        if reception.payload:
            if grant.sum_size:  # the relay amplifies the sum to unit power
                snr /= max(float(np.square(reception.payload[0], dtype=float).mean()), 1e-60)
            self._add_noise(reception, snr, Purpose.BACKHAUL_NOISE)
            reception.snr = analog.two_hop_snr(reception.snr, snr)
