"""The digital and ideal uplinks: each device has a band of its own, and sends as soon as it has computed."""

import math
from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.channel.digital import HOPELESS_BITS_PER_S_PER_HZ, steady_airtime
from airloom_core.channel.medium import CUT_OFF, DELIVERED, is_vector
from airloom_core.errors import BadInput
from airloom_core.learning.catalogue import build_compressor
from ap_server.control.aggregation.mean import Update
from ap_server.importance.blocks import NOBODY
from ap_server.loops.federated.round import Phase, Round
from ap_server.loops.federated.uplink import Uplink
from ap_server.loops.loop import Setting
from ap_server.loops.radio import Radio


def _analog_only(*_: object) -> NoReturn:
    raise BadInput(
        'allocation.policy: snr and scales belong to time slots; they need channel.uplink = "analog"'
    )


class DigitalUplink(Uplink):
    def __init__(self, setting: Setting, radio: Radio) -> None:
        super().__init__(setting, radio)
        self._compressor = build_compressor(self.scenario)
        self._weights: Array = setting.samples

    def share_band(self, round: Round) -> None:
        """The whole band, K·B, is N blocks. A device with none sits the round out."""
        count = self.scenario.devices.count
        owners, self._weights = self.allocate(round, _analog_only, _analog_only, shares_band=True)
        blocks = np.bincount(owners[owners != NOBODY], minlength=count)
        round.devices = np.flatnonzero(blocks)
        round.paths.bandwidth_hz[round.devices] *= blocks[round.devices] * count / self.block_count

    def collect(self, round: Round, phase: Phase) -> Iterator[Update]:
        silent = round.silent[round.devices]
        for device in round.devices[silent].tolist():
            round.pass_over(phase, device, "dropout")
        devices = round.devices[~silent]
        if not devices.size:
            round.idle_s = self._expected_s(round, phase)
        start_s, per_sample_s = round.ready_s, round.seconds_per_sample()
        if phase.scales is not None:  # the AP waited for the reports before it chose
            chosen_s, _ = round.wait_for(self.awaited(phase, devices), phase, 0.0)
            start_s, per_sample_s = (
                np.maximum(round.done_s(phase), chosen_s),
                0 * per_sample_s,
            )
        grants = self.radio.grants(
            round.paths,
            round.number,
            devices,
            np.full(len(devices), phase.first_slot),
            phase.values,
            snr=round.paths.mean_snr()[devices],
            start_s=start_s[devices],
            seconds_per_sample=per_sample_s[devices],
        )
        if round.cut_off_s < math.inf:
            for grant in grants:
                grant.cut_off_s = max(round.cut_off_s - grant.delay_s, math.ulp(0))
        round.blocks += len(grants)
        for reception in self.setting.exchange.receive(grants):
            device = reception.grant.device
            values = self._decode(reception.payload, phase) if reception.outcome == DELIVERED else None
            lost = "cut_off" if reception.outcome == CUT_OFF else "rejected"
            round.meter(phase, reception, lost if values is None else "delivered")
            round.ready_s[device] = reception.start_s + reception.airtime_s
            if values is None:
                continue
            phase.losses[device] = reception.side.loss
            if self._weights[device]:
                phase.heard.append(device)
                yield Update(device, values, float(self._weights[device]))

    def _expected_s(self, round: Round, phase: Phase) -> float:
        """How long the AP waits when all stay silent: as long as they would have taken at their mean SNR."""
        devices, paths = round.devices, round.paths
        bits_per_hz = (
            32 * phase.values / paths.bandwidth_hz[devices] * (self.scenario.channel.uplink == "digital")
        )
        airtime = steady_airtime(
            bits_per_hz, paths.mean_snr()[devices], bits_per_hz / HOPELESS_BITS_PER_S_PER_HZ
        )
        return (
            min(float((round.done_s(phase)[devices] + airtime.seconds).max()), round.cut_off_s)
            - round.start_s
        )

    def _decode(self, payload: list[Array], phase: Phase) -> Float32Array | None:
        if self._compressor and phase.payload == "update":
            try:
                payload = [np.asarray(self._compressor.expand(payload, phase.values), np.float32)]
            except (ValueError, IndexError):
                return None
        return payload[0] if is_vector(payload, phase.values) and np.isfinite(payload[0]).all() else None
