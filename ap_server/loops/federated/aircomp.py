"""Over-the-air aggregation: all devices send in one block, and the AP hears only their sum."""

from collections.abc import Iterator

import numpy as np

from airloom_core.channel.aircomp import invert_channels
from airloom_core.channel.analog import copy_snr
from airloom_core.channel.medium import DELIVERED
from ap_server.control.aggregation.mean import Update
from ap_server.loops.federated.round import Phase, Round
from ap_server.loops.federated.uplink import Uplink


class AircompUplink(Uplink):
    def collect(self, round: Round, phase: Phase) -> Iterator[Update]:
        paths, devices = round.paths, round.devices
        needed_s = self.radio.block_s(phase.values) + self.longest_delay_s(round)
        start_s, late = round.wait_for(self.awaited(phase, devices), phase, needed_s)
        power, gain = self.radio.fading.state(
            devices, paths.via_uav[devices], round.number, phase.first_slot, start_s
        )
        faded = power < 10 ** (self.scenario.channel.truncation_db / 10)
        sending = ~(faded | (late | round.silent)[devices])
        for device in devices[~sending].tolist():
            round.pass_over(
                phase, device, "dropout" if round.silent[device] else "late" if late[device] else "truncated"
            )
        round.blocks += 1
        round.end_s = max(round.end_s, min(start_s + self.radio.block_s(phase.values), round.cut_off_s))
        senders = devices[sending]
        scales = self.scales(senders, phase)[senders]
        if not senders.size:
            return

        samples = self.setting.samples[senders]
        amplitudes = samples / samples.sum() * scales
        snr, power_share = invert_channels(amplitudes, copy_snr(paths.mean_snr()[senders], power[sending]))
        signal_power = float(amplitudes @ amplitudes)
        alike = np.ones(len(senders), np.int64)
        grants = self.radio.grants(
            paths,
            round.number,
            senders,
            alike * phase.first_slot,
            phase.values,
            power_w=paths.power_w[senders] * power_share,
            gain=amplitudes * gain[sending],
            snr=alike * snr,
            start_s=alike * start_s,
            sum_index=np.arange(len(senders)),
            sum_size=alike * len(senders),
        )
        for reception in self.setting.exchange.receive(grants):
            delivered = reception.outcome == DELIVERED
            reception.snr *= signal_power  # the medium gives the inverse of the noise variance
            round.meter(phase, reception, "delivered" if delivered else "rejected", 0)
            if delivered:
                phase.heard.append(reception.grant.device)
                phase.losses[reception.grant.device] = reception.side.loss
        round.ready_s[:] = round.end_s
        if heard := int(self.setting.samples[phase.heard].sum()):
            yield Update(-1, reception.payload[0] * (int(samples.sum()) / heard), float(heard))
