"""What the AP knows of the channel before it grants anything, and the grants that follow from it."""

import math
from dataclasses import dataclass

import numpy as np

from airloom_core.arrays import Array, BoolArray, FloatArray, IntArray
from airloom_core.channel.analog import copy_snr, two_hop_snr
from airloom_core.channel.delay import delays_s
from airloom_core.channel.fading import Fading
from airloom_core.channel.medium import Reception
from airloom_core.formats.records import ROUTES, Transmission
from airloom_core.scenario.schema import Scenario
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.world.world import Links, World


@dataclass
class Paths:
    """Every device's first hop for one round. A controller may change the arrays."""

    links: Links
    via_uav: BoolArray
    power_w: FloatArray
    bandwidth_hz: FloatArray
    noise_w_per_hz: float

    def on_route(self, both: Array) -> FloatArray:
        return np.asarray(np.where(self.via_uav, both[1], both[0]))

    def in_reach(self) -> BoolArray:
        return self.links.present & (self.on_route(self.links.gain) > 0)

    def mean_snr(self) -> FloatArray:
        """ρ: power × path gain ÷ noise."""
        return self.power_w * self.on_route(self.links.gain) / (self.noise_w_per_hz * self.bandwidth_hz)


class Radio:
    def __init__(self, scenario: Scenario, world: World) -> None:
        self._scenario, self._world = scenario, world
        self.fading = Fading(scenario.channel, scenario.seed)
        self._relayed = np.zeros(scenario.devices.count, bool)
        self._relayed[scenario.relayed_devices] = True

    def paths(self, time_s: float, *, uav_out: bool) -> Paths:
        """The scenario's own routes, at full power and on equal bands."""
        count, channel = self._scenario.devices.count, self._scenario.channel
        return Paths(
            self._world.at(time_s),
            self._relayed & (not uav_out),
            np.full(count, self._scenario.devices.power_w),
            np.full(count, channel.bandwidth_hz),
            channel.noise_w_per_hz,
        )

    def block_s(self, values: int) -> float:
        """The airtime of one analog copy."""
        channel = self._scenario.channel
        return 0.0 if channel.uplink == "ideal" else values / channel.bandwidth_hz

    def snr_at_ap(self, paths: Paths, round: int, slot: int, time_s: float) -> FloatArray:
        """G of every device in one analog block, through both hops."""
        power, _ = self.fading.state(np.arange(len(paths.via_uav)), paths.via_uav, round, slot, time_s)
        snr, backhaul_db = copy_snr(paths.mean_snr(), power), self._scenario.relay.backhaul_snr_db
        return (
            snr
            if backhaul_db is None
            else np.where(paths.via_uav, two_hop_snr(snr, 10 ** (backhaul_db / 10)), snr)
        )

    def grants(
        self, paths: Paths, round: int, devices: IntArray, slots: IntArray, values: int, **columns: Array
    ) -> list[pb.Grant]:
        """A grant for each of `devices`; `columns` give further fields, with an entry for each grant."""
        via_uav = paths.via_uav[devices]
        distance_m = paths.on_route(paths.links.distance_m)[devices]
        columns = {
            "device": devices,
            "slot": slots,
            "via_uav": via_uav,
            "power_w": paths.power_w[devices],
            "bandwidth_hz": paths.bandwidth_hz[devices],
            "delay_s": delays_s(self._scenario, devices, via_uav, distance_m, round, slots),
        } | columns
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [pb.Grant(round=round, values=values, **dict(zip(columns, row, strict=True))) for row in rows]

    def analog_grants(
        self, paths: Paths, round: int, devices: IntArray, slots: IntArray, starts_s: FloatArray, values: int
    ) -> list[pb.Grant]:
        """Grants for analog copies, each with its fade. `devices` is sorted."""
        power, gain = self.fading.state(devices, paths.via_uav[devices], round, slots, starts_s)
        snr = copy_snr(paths.mean_snr()[devices], power)
        more = np.append(devices[1:] == devices[:-1], False)[: len(devices)]
        return self.grants(
            paths, round, devices, slots, values, snr=snr, gain=gain, start_s=starts_s, more=more
        )


def record(
    round: int, payload: str, status: str, reception: Reception, block: int | None, copy: int
) -> Transmission:
    """The row of a reception. Its energy is metered from the airtime that it really took."""
    grant, snr = reception.grant, reception.snr
    return Transmission(
        round,
        grant.device,
        payload,
        ROUTES[grant.via_uav],
        status,
        block,
        copy,
        None,
        10 * math.log10(snr) if 0 < snr < math.inf else None,
        reception.bits or None,
        reception.retransmissions,
        reception.start_s,
        reception.airtime_s,
        grant.delay_s,
        grant.power_w,
        grant.power_w * reception.airtime_s,
    )
