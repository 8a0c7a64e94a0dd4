"""The radio of the centralized loop: one block at a time, each counted in the round's row."""

from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Float32Array, FloatArray
from airloom_core.channel.medium import DELIVERED, is_vector
from airloom_core.randomness import Purpose, uniform
from airloom_core.wire import airloom_pb2 as pb
from ap_server.loop import Setting
from ap_server.radio import Radio, record
from ap_server.records import ROUTES, RoundRow, Transmission


class Copy(NamedTuple):
    values: Float32Array
    snr: float
    item: int


class SampleLink:
    """Fades are keyed by the block's number in the run, so every policy meets the same ones."""

    def __init__(self, setting: Setting) -> None:
        self._setting, self._scenario = setting, setting.scenario
        self._radio = Radio(setting.scenario, setting.world)
        self._values = setting.dataset.features
        self._block_s = self._radio.block_s(self._values)

    def open_round(self, row: RoundRow) -> None:
        self._row = row
        self._paths = self._radio.paths(row.virtual_time_s, uav_out=bool(row.uav_out))
        self.via_uav, self.in_reach = self._paths.via_uav, self._paths.in_reach()
        self.transmissions: list[Transmission] = []

    def fades(self) -> FloatArray:
        everyone = np.arange(len(self.via_uav))
        return self._radio.fading.state(
            everyone, self.via_uav, 0, self._row.blocks_used, self._row.virtual_time_s
        )[0]

    def pass_blocks(self, count: int) -> None:
        self._row.blocks_used += count
        self._row.virtual_time_s += count * self._block_s

    def drops_out(self, device: int) -> bool:
        """Whether the device stays silent this round, which wastes a block."""
        chance, row = self._scenario.faults.dropout, self._row
        if not chance or uniform(self._scenario.seed, Purpose.DROPOUT, device, row.round)[0] >= chance:
            return False
        route = ROUTES[int(self.via_uav[device])]
        self.transmissions.append(
            Transmission(row.round, device, "sample", route, "dropout", row.blocks_used)
        )
        self.pass_blocks(1)
        return True

    def receive(self, request: pb.Grant) -> Copy | None:
        """Spend a block on the requested sample. None if what came is garbage."""
        row = self._row
        devices, slots, starts_s = (
            np.array([x]) for x in (request.device, row.blocks_used, row.virtual_time_s)
        )
        (grant,) = self._radio.analog_grants(self._paths, 0, devices, slots, starts_s, self._values)
        grant.MergeFrom(request)
        (reception,) = self._setting.exchange.receive([grant])
        payload = reception.payload
        sound = (
            reception.outcome == DELIVERED
            and is_vector(payload, self._values)
            and np.isfinite(payload[0]).all()
        )
        status = "delivered" if sound else "rejected"
        sent = record(row.round, "sample", status, reception, row.blocks_used, len(self.transmissions))
        self.transmissions.append(sent)
        row.blocks_used += 1
        row.rejected += not sound
        row.radio_energy_j += sent.energy_j
        row.virtual_time_s = reception.arrival_s
        return Copy(payload[0], reception.snr, reception.side.item) if sound else None

    def mark(self, important: bool) -> None:
        """Record the judgement beside the last block."""
        self.transmissions[-1] = self.transmissions[-1]._replace(important=int(important))
