"""The radio of the centralized loop: one block at a time, each counted in the round's row."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Float32Array, FloatArray
from airloom_core.channel.medium import DELIVERED, Reception, is_vector
from airloom_core.formats.records import ROUTES, RoundRow, Transmission
from airloom_core.randomness import Purpose, uniform
from airloom_core.wire import airloom_pb2 as pb
from ap_server.loops.loop import Setting
from ap_server.loops.radio import Radio, record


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
        self.granted: deque[pb.Grant] = deque()
        """The next blocks, where their grants have gone out already."""
        self._receptions: Iterator[Reception] = iter(())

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

    def snr_in(self, block: int) -> FloatArray:
        return self._radio.snr_at_ap(self._paths, 0, block, self._row.virtual_time_s)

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

    def grant(self, requests: Iterable[pb.Grant]) -> None:
        """Give the next blocks to the requested samples. Several at once need a channel that time does not change."""
        asked, start_s = list(requests), self._row.virtual_time_s
        devices = np.array([request.device for request in asked])
        slots, starts_s = self._row.blocks_used + np.arange(len(asked)), np.full(len(asked), start_s)
        grants = self._radio.analog_grants(self._paths, 0, devices, slots, starts_s, self._values)
        for grant, request in zip(grants, asked, strict=True):
            grant.MergeFrom(request)
            grant.start_s, start_s = start_s, start_s + self._block_s + grant.delay_s
        self.granted, self._receptions = deque(grants), self._setting.exchange.receive(grants)

    def receive(self, request: pb.Grant) -> Copy | None:
        """Spend a block on the requested sample. None if what came is garbage."""
        row = self._row
        if self.granted and (self.granted[0].device, self.granted[0].item) != (request.device, request.item):
            self.granted.clear()  # a device broke its sample off, so the grants that followed are void
            deque(self._receptions, 0)
        if not self.granted:
            self.grant([request])
        self.granted.popleft()
        reception = next(self._receptions)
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
