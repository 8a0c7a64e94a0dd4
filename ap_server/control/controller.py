"""The controller of a federated run: from an observation to complete orders, by a chain of stages.

`control.policy` comes first, and each later stage fills in what is still left out: the UAVs get their courses, the
scheduler picks the devices, the allocation shares the band, and then power, CPU speed, steps and stations are set.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from airloom_core.arrays import Float32Array, FloatArray, IntArray
from airloom_core.errors import RunFailed
from airloom_core.formats.records import RoundRow
from airloom_core.needs import Feature
from airloom_core.randomness import Purpose, generator
from airloom_core.user_calls import calling
from ap_server.control.allocator import Allocator
from ap_server.control.flight.pilot import Pilot
from ap_server.control.limits import check_limits, checked
from ap_server.control.observation import Observation
from ap_server.control.policies import Policy, build_scheduler
from ap_server.control.scheduling.candidates import Candidates
from ap_server.engine.context import IDLE_S, Context
from ap_server.engine.decoding import Update
from ap_server.engine.gradients import Gradients
from ap_server.engine.meter import Outcome
from ap_server.engine.orders import PER_DEVICE, Orders
from ap_server.engine.timeline import Timeline

DEFAULT_ROUNDS = 30
_BLIND_SCHEDULERS = ("random", "round_robin", "update_aware")
"""These schedulers look at no channel, so none is worked out for them."""

Trial = Callable[[Orders], FloatArray]
"""Has the orders' devices train before anyone is picked, and gives the norm of every device's update."""


def nobody_in_reach() -> RunFailed:
    return RunFailed(
        "no device was in reach in any round, so nothing was sent; check the places, the path loss and the traces"
    )


class Controller:
    """The loop calls `observe`, `decide`, `is_satisfied` and `settle`, in that order, each round."""

    def __init__(self, context: Context, policy: Policy | None) -> None:
        self.context = context
        self.scenario = context.scenario
        self.policy = policy
        self.allocator = Allocator(context)
        self._scheduler = build_scheduler(self.scenario)
        self._pilot = Pilot(self.scenario, context.world)
        self.idle_s = self.scenario.training.round_limit_s or IDLE_S
        """How long a round lasts in which nothing is sent."""
        self.deadline_s = math.inf
        """No round goes on past this time."""

    def parts(self) -> Mapping[str, object]:
        """The objects that remember anything between rounds, by their names in the checkpoint."""
        return {
            **({"control.policy": self.policy} if self.policy else {}),
            "scheduling.policy": self._scheduler,
            "relay.flight": self._pilot.policy,
            "allocation.policy": self.allocator.policy,
            "allocation.served": self.allocator.served,
        }

    def observe(self, seen: Observation, weights: Float32Array) -> Observation:
        """What the policy and the stages are to see of a round that starts from `weights`."""
        return seen

    def decide(self, seen: Observation, trial: Trial) -> Orders:
        """Orders with sorted devices, and with an array for each value but perhaps `weight`."""
        orders = self._pilot.steer(seen, self._ask_policy(seen))
        if orders.devices is None:
            orders = _for_each(orders, self._schedule(seen, orders, trial))
        if self.policy:
            check_limits(orders, seen)
        if orders.station is not None:  # the devices of a UAV that is out fall back to the base station
            has_signal = np.asarray(seen.gain.any(axis=1))
            orders = replace(orders, station=np.where(has_signal[orders.station], orders.station, 0))
        if orders.devices.size and orders.bandwidth_hz is None:
            orders = self._share_band(seen, orders)
        return self.complete(seen, orders)

    def complete(self, seen: Observation, orders: Orders) -> Orders:
        """The last stage: full power and speed, and the scenario's steps, stations and limit."""
        usual = {
            "power_w": seen.max_power_w,
            "cpu_hz": seen.max_cpu_hz,
            "local_steps": seen.local_steps,
            "station": seen.station,
        }
        missing = {
            name: values[orders.devices] for name, values in usual.items() if getattr(orders, name) is None
        }
        if orders.bandwidth_hz is None:
            missing["bandwidth_hz"] = np.zeros(len(orders.devices))
        limit_s = min(orders.limit_s or math.inf, self.scenario.training.round_limit_s or math.inf)
        return replace(orders, **missing, limit_s=limit_s)

    def overhear(self, gradients: Iterator[Update]) -> Iterator[Update]:
        """Pass a round's gradients on as they arrive."""
        return gradients

    def is_satisfied(self, gradients: Gradients) -> bool:
        """Whether to end the round before its updates."""
        return False

    def settle(
        self, timeline: Timeline, outcome: Outcome, row: RoundRow, weights: Float32Array
    ) -> Float32Array:
        """See what the round came to, add to its row, and give the weights to go on from."""
        return weights

    def fraction_done(self, last: RoundRow) -> float:
        return min(1.0, last.round / (self.scenario.training.rounds or DEFAULT_ROUNDS))

    def summary(self, last: RoundRow) -> dict[str, Any]:
        return {"notes": self.allocator.notes()}

    def nobody_in_reach(self) -> Exception:
        """The error of a run that has ended without ever having a device to ask."""
        return nobody_in_reach()

    def _ask_policy(self, seen: Observation) -> Orders:
        if not (self.policy and seen.devices.size):
            return Orders()
        with calling("control.policy", self.policy, seen.seed, round=seen.round, block=seen.decision):
            return checked(self.policy(seen), seen)

    def _schedule(self, seen: Observation, orders: Orders, trial: Trial) -> IntArray:
        devices = seen.devices
        if orders.station is None and len(seen.gain) > 1:
            devices = devices[seen.own_gain[devices] > 0]
        if self.scenario.scheduling.policy == "all" or not devices.size:
            return devices[: seen.places]
        blind = self.scenario.scheduling.policy in _BLIND_SCHEDULERS
        candidates = Candidates(
            seen.round,
            devices.copy(),
            min(seen.count, len(devices)),
            seen.samples.copy(),
            np.zeros(0) if blind else seen.mean_snr.copy(),
            np.zeros(0) if blind else seen.snr.copy(),
            lambda: trial(Controller.complete(self, seen, _for_each(orders, devices))),
            generator(seen.seed, Purpose.SCHEDULING, 0, seen.round, seen.decision),
        )
        with calling("scheduling.policy", self._scheduler, seen.seed, round=seen.round, block=seen.decision):
            chosen = np.asarray(self._scheduler(candidates))
        if chosen.size and (chosen.dtype.kind not in "iu" or not _are_among(chosen, devices)):
            raise RunFailed(
                f"scheduling.policy must return numbers out of candidates.devices, but gave {chosen}"
            )
        return np.unique(chosen.ravel()[: seen.places] if self.scenario.buffer else chosen).astype(np.int64)

    def _share_band(self, seen: Observation, orders: Orders) -> Orders:
        link = self.context.link
        count = len(orders.devices)
        if self.scenario.buffer:
            # Each device asks for the most band that it may have. Uploads share it when they overlap.
            alone = link.divides_band and not self.scenario.channel.total_bandwidth_hz
            return replace(
                orders,
                bandwidth_hz=np.full(count, link.equal_share_hz(1) if alone else seen.total_bandwidth_hz),
            )
        if link.divides_band and Feature.BLOCKS in link.gives:
            return self.allocator.share_band(seen.round, orders)
        return replace(orders, bandwidth_hz=np.full(count, link.equal_share_hz(count)))


def _are_among(chosen: IntArray, sorted_devices: IntArray) -> bool:
    return bool((sorted_devices.take(sorted_devices.searchsorted(chosen), mode="clip") == chosen).all())


def _for_each(orders: Orders, devices: IntArray) -> Orders:
    """Orders that named no devices, for these."""
    given = {name: value for name in PER_DEVICE if (value := getattr(orders, name)) is not None}
    each: dict[str, Any] = {name: np.full(len(devices), value) for name, value in given.items()}
    return replace(orders, devices=devices, **each)
