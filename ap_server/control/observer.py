"""Making the observation of a round out of the world as it is."""

import math
from typing import TypeVar

import numpy as np

from airloom_core.arrays import Array, BoolArray, FloatArray, IntArray
from airloom_core.channel.digital import Modulation
from airloom_core.links.transfers import new_transfers
from airloom_core.needs import Feature
from ap_server.control.observation import Observation
from ap_server.engine.context import Context
from ap_server.engine.downlink import Downlink
from ap_server.engine.meter import Outcome
from ap_server.engine.workload import Workload

_AnyArray = TypeVar("_AnyArray", bound=Array)


def _read_only(array: _AnyArray) -> _AnyArray:
    view = array.view()
    view.flags.writeable = False
    return view


def own_stations(context: Context, stations_out: BoolArray, gain: FloatArray | None = None) -> IntArray:
    """The station that the scenario gives each device, of those that are not out. `gain` is the world's now."""
    scenario = context.scenario
    station = np.zeros(len(context.samples), np.int64)
    if stations_out[1:].all():
        return station
    relayed = scenario.relayed_devices
    uavs = np.flatnonzero(~stations_out)[1:]
    strongest = (scenario.relay.association or ("given" if relayed else "strongest")) == "strongest"
    chosen = np.arange(len(station)) if strongest else np.array(relayed, np.int64)
    if context.world.snr_is_given or (len(uavs) == 1 and not strongest):  # no UAV is stronger than another
        station[chosen] = uavs[chosen % len(uavs)]
        return station
    gain = context.world.at(context.events.now_s).gain if gain is None else gain
    offered = np.append(0, uavs) if strongest else uavs
    station[chosen] = offered[gain[offered].argmax(axis=0)[chosen]]
    return station


class Observer:
    def __init__(self, context: Context, workload: Workload, downlink: Downlink) -> None:
        self._context, self._workload, self._downlink = context, workload, downlink
        fleet, channel = context.world.fleet, context.scenario.channel
        self._everyone = np.arange(len(context.samples))
        self._fixed = {
            "divides_band": context.link.divides_band,
            "noise_w_per_hz": context.air.noise_w_per_hz,
            **Modulation.of(channel)._asdict(),
            "interference_w": _read_only(context.link.interference_w),
            "min_sinr": 10 ** (channel.min_sinr_db / 10),
            "scattered_share": context.air.fading.scattered_share,
            "antennas": context.scenario.channel.antennas,
            "payload_bits": sum(workload.bits.values()),
            "samples": _read_only(context.samples),
            "max_power_w": fleet.power_w,
            "max_cpu_hz": fleet.cpu_hz,
            "cycles_per_sample": fleet.cycles_per_sample,
            "kappa": fleet.kappa,
            "local_steps": _read_only(workload.local_steps),
            "samples_per_round": _read_only(workload.samples_per_round),
            "samples_per_step": _read_only(workload.samples_per_step),
            "seed": context.scenario.seed,
            "_look_up": {
                "xy_m": self._xy_m,
                "mean_snr": self._mean_snr,
                "snr": self._snr,
                "downlink_s": self._downlink_s,
            },
        }

    def observe(self, round: int, stations_out: BoolArray, last: Outcome | None) -> Observation:
        context, world, time_s = self._context, self._context.world, self._context.events.now_s
        gain = world.at(time_s).gain[: len(stations_out)]
        if stations_out.any():
            gain = _read_only(gain * ~stations_out[:, None])
        devices = np.flatnonzero(gain.any(axis=0) & (world.batteries.devices_j > 0))
        per_round = context.scenario.scheduling.per_round
        return Observation(
            round=round,
            time_s=time_s,
            devices=_read_only(devices),
            count=min(per_round or math.ceil(len(self._everyone) / 2), len(devices)),
            places=len(devices),
            decision=0,
            total_bandwidth_hz=context.link.total_bandwidth_hz(min(per_round or len(devices), len(devices))),
            gain=gain,
            station=_read_only(own_stations(context, stations_out, gain)),
            battery_j=_read_only(world.batteries.devices_j),
            uav_m=world.flights.positions(time_s) if len(stations_out) > 1 else np.zeros((0, 2)),
            last=last,
            **self._fixed,
        )

    def _xy_m(self, seen: Observation) -> FloatArray:
        return self._context.world.positions(seen.time_s)

    def _downlink_s(self, seen: Observation) -> FloatArray:
        return self._downlink.seconds_alone(seen.station, seen.total_bandwidth_hz, self._workload.values)

    def _plain_transfers(self, seen: Observation) -> Array:
        """What each device would be ordered, if a scheduler picked it and nothing else were decided."""
        link = self._context.link
        count = max(seen.count, 1)
        return new_transfers(
            self._everyone,
            station=seen.station,
            power_w=seen.max_power_w,
            bandwidth_hz=link.equal_share_hz(count),
            slot=self._everyone if Feature.COPIES in link.gives else 0,
        )

    def _mean_snr(self, seen: Observation) -> FloatArray:
        noise_w = seen.noise_w_per_hz * self._plain_transfers(seen)["bandwidth_hz"]
        return np.asarray(seen.max_power_w * seen.combined_gain / noise_w)

    def _snr(self, seen: Observation) -> FloatArray:
        air = self._context.air
        transfers = self._plain_transfers(seen)
        first = seen.samples if self._workload.exchanges_gradients else seen.samples_per_round
        ready_s = seen.time_s + first * (seen.cycles_per_sample / seen.max_cpu_hz)
        mean_snr = (
            seen.mean_snr / seen.antennas
            if air.world.is_steady
            else air.mean_snr(transfers, ready_s) * (seen.own_gain > 0)
        )
        return np.asarray(mean_snr * air.fade(transfers, seen.round, ready_s)[0])
