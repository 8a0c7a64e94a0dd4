"""The analog uplink: devices take turns in time slots, and the AP combines each one's copies."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from airloom_core.arrays import Float32Array, FloatArray, IntArray
from airloom_core.channel.analog import Combiner
from airloom_core.channel.medium import DELIVERED, Reception
from ap_server.control.aggregation.mean import Update
from ap_server.importance.blocks import NOBODY
from ap_server.loops.federated.round import Phase, Round
from ap_server.loops.federated.uplink import Uplink


class AnalogUplink(Uplink):
    def first_slots(self) -> IntArray:
        return np.arange(self.scenario.devices.count)

    def collect(self, round: Round, phase: Phase) -> Iterator[Update]:
        block_s = self.radio.block_s(phase.values)

        def snr_in(block: int) -> FloatArray:
            time_s = 0.0
            if self.scenario.channel.doppler_hz:
                time_s = round.wait_for(round.devices, phase, self.block_count * block_s)[0] + block * block_s
            return self.radio.snr_at_ap(round.paths, round.number, phase.first_slot + block, time_s)

        owners, weights = self.allocate(
            round, snr_in, lambda: self.scales(round.devices, phase), shares_band=False
        )
        blocks = np.flatnonzero(owners != NOBODY)
        owners = owners[blocks]
        awaited, delay_s = self.awaited(phase, owners), self.longest_delay_s(round)
        room_s = round.cut_off_s - delay_s - round.done_s(phase)[awaited].min(initial=round.cut_off_s)
        fitting = len(blocks) if not room_s < len(blocks) * block_s else max(1, int(room_s // block_s))
        start_s, late = round.wait_for(awaited, phase, fitting * block_s + delay_s)
        round.blocks += len(blocks)

        absent = (round.silent | late)[owners]
        absent[fitting:] = True
        for device, block in zip(owners[absent].tolist(), blocks[absent].tolist(), strict=True):
            round.pass_over(phase, device, "dropout" if round.silent[device] else "late", block)
        turns = np.flatnonzero(~absent)
        turns = turns[np.argsort(owners[turns], kind="stable")]
        grants = self.radio.analog_grants(
            round.paths,
            round.number,
            owners[turns],
            phase.first_slot + blocks[turns],
            start_s + turns * block_s,
            phase.values,
        )
        for device, copies in groupby(self.setting.exchange.receive(grants), lambda copy: copy.grant.device):
            values = self._combine(round, phase, copies)
            if values is not None and weights[device]:
                phase.heard.append(device)
                yield Update(device, values, float(weights[device]))
        round.end_s = max(round.end_s, min(start_s + len(blocks) * block_s, round.cut_off_s))
        round.ready_s[:] = round.end_s

    def _combine(self, round: Round, phase: Phase, copies: Iterator[Reception]) -> Float32Array | None:
        combined = None
        for number, copy in enumerate(copies):
            values = copy.payload[0] * copy.side.scale if copy.outcome == DELIVERED and copy.payload else None
            sound = values is not None and np.isfinite(values).all()
            round.meter(
                phase, copy, "delivered" if sound else "rejected", copy.grant.slot - phase.first_slot, number
            )
            if values is None or not sound:
                continue
            phase.losses[copy.grant.device] = copy.side.loss
            if combined:
                combined.add(values, copy.snr)
            else:
                combined = Combiner(self.scenario.allocation.combining == "mrc", values, copy.snr)
        return combined.values if combined else None
