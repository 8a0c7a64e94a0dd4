"""The federated loop: observe, decide, compute, link, aggregate, step, meter, record."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray, IntArray
from airloom_core.errors import BadInput
from airloom_core.formats.records import RoundRow, Transmission
from airloom_core.learning.attributes import for_devices
from airloom_core.learning.catalogue import build_algorithm, initial_weights
from airloom_core.links.transfers import Status
from airloom_core.user_calls import calling
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.tensors import write_arrays
from ap_server.control.controller import Controller
from ap_server.control.observation import Observation
from ap_server.control.observer import Observer
from ap_server.control.policies import Policy
from ap_server.control.twin.control import TwinController
from ap_server.engine import faults
from ap_server.engine.accountant import Accountant
from ap_server.engine.context import Context
from ap_server.engine.decoding import Update
from ap_server.engine.gradients import gather
from ap_server.engine.ledger import DeviceLedger, LastOutcome, outcome_of
from ap_server.engine.orders import Orders
from ap_server.engine.phase import Phase
from ap_server.engine.timeline import Timeline, drain_batteries
from ap_server.engine.workload import Workload
from ap_server.loops.loop import Loop, diverged
from ap_server.loops.stepping import Stepper

_MOST_REJECTED_ROUNDS = 3


@dataclass
class _Memory:
    weights: Float32Array
    rounds_all_rejected: int = 0
    rounds_without_update: int = 0
    anyone_in_reach: bool = False


class FederatedLoop(Loop):
    def __init__(self, context: Context, policy: Policy | None) -> None:
        super().__init__(context)
        self._memory = _Memory(initial_weights(self.model, self.scenario.seed))
        self._algorithm = build_algorithm(self.scenario)
        self._workload = workload = Workload(context, self._algorithm, self.weights.size)
        self._observer, self._stepper = Observer(context, workload), Stepper(context, self._algorithm)
        self._controller = (
            TwinController(context, policy, workload)
            if self.scenario.is_twin
            else Controller(context, policy)
        )
        self._ledger, self._last = DeviceLedger(context), LastOutcome()
        self._updates: Phase | None = None
        privacy, devices = self.scenario.privacy, len(context.samples)
        self._accountant = (
            Accountant(privacy, devices, self.weights.size, context.link.counts_noise)
            if privacy.clip
            else None
        )

    @property
    def weights(self) -> Float32Array:
        return self._memory.weights

    def parts(self) -> Mapping[str, object]:
        return {
            "loop": self._memory,
            "outcome": self._last,
            **self._controller.parts(),
            "training.algorithm": self._algorithm,
            "aggregation.rule": self._stepper.aggregator,
            **({"privacy": self._accountant} if self._accountant else {}),
        }

    def fraction_done(self, last: RoundRow) -> float:
        return 1.0 if self.context.stops_early(last) else self._controller.fraction_done(last)

    def finish(self, last: RoundRow) -> dict[str, Any]:
        summary = self._controller.summary(last)
        notes = [*summary["notes"], *self.battery_notes(last)]
        notes += self._accountant.notes() if self._accountant else []
        if idle := self._memory.rounds_without_update:
            notes.append(
                f"nothing usable arrived in {idle} of {last.round} rounds; transmissions.csv says why"
            )
        return summary | {"notes": notes}

    def observe(self, round: int) -> Observation:
        return self._observer.observe(round, faults.stations_out(self.scenario, round), self._last.outcome)

    def play_round(self, last: RoundRow) -> tuple[RoundRow, list[Transmission]]:
        context, controller, number = self.context, self._controller, last.round + 1
        timeline, self._updates = Timeline.starting(context.world, number, context.events.now_s), None
        timeline.cut_off_s = timeline.start_s + (self.scenario.training.round_limit_s or math.inf)
        seen = controller.observe(self.observe(number), self.weights)
        orders = controller.decide(seen, partial(self._update_norms, timeline))
        timeline.cut_off_s = min(timeline.start_s + (orders.limit_s or math.inf), controller.deadline_s)
        row = self._opening_row(seen, orders)
        heard = self._learn(timeline, orders, row)
        if context.events.now_s == timeline.start_s or (
            row.status == "no_update" and not orders.devices.size
        ):
            context.events.wait_until(min(timeline.start_s + controller.idle_s, timeline.cut_off_s))
        self._close(timeline, orders, heard, row, last)
        return row, timeline.rows()

    def _opening_row(self, seen: Observation, orders: Orders) -> RoundRow:
        row = RoundRow(seen.round, status="no_update", available=len(seen.devices), logged=dict(orders.log))
        row.uav_out = int(faults.stations_out(self.scenario, seen.round).any())
        row.scheduled = len(orders.devices)
        row.relayed = int(np.count_nonzero(orders.station))
        row.local_steps = int((orders.local_steps if row.scheduled else seen.local_steps).max())
        row.bandwidth_hz = float(
            orders.bandwidth_hz.sum() if seen.divides_band else orders.bandwidth_hz.max(initial=0)
        )
        return row

    def _learn(self, timeline: Timeline, orders: Orders, row: RoundRow) -> IntArray:
        """Play the round's phases, step the model, and give the devices whose last upload was used."""
        extras: dict[str, Array] = {}
        if self._algorithm.exchanges_gradients and orders.devices.size:
            self.context.exchange.begin(pb.Task(kind=pb.Task.GRADIENT, round=row.round), self.weights)
            phase = Phase(self.context, self._workload, timeline, "gradient")
            gradients = gather(
                self._collect(phase, orders, row), phase, self.context.samples, self.weights.size
            )
            phase.close()
            if gradients is None:
                return phase.heard
            row.train_loss, row.dissimilarity = gradients.loss, gradients.dissimilarity
            if self._controller.is_satisfied(gradients):
                row.status = "stopped"
                return phase.heard
            orders, extras = (
                orders.only(orders.devices.searchsorted(phase.heard)),
                {"gradient": gradients.gradient},
            )
        if not (orders.devices.size or self._updates):
            return np.zeros(0, np.int64)
        phase = self._updates or self._order_updates(timeline, extras)
        update = self._stepper.aggregate(self._collect(phase, orders, row), row.round, self.weights.size)
        phase.close()
        if update is not None:
            steps = orders.local_steps[orders.devices.searchsorted(phase.heard)]
            self._memory.weights = self._stepper.step(self.weights, update, row.round, phase.heard, steps)
            row.status, row.delivered = "updated", len(phase.heard)
        return phase.heard

    def _collect(self, phase: Phase, orders: Orders, row: RoundRow) -> Iterator[Update]:
        if not orders.devices.size:
            return iter(())
        return phase.collect(orders, partial(self._controller.allocator.time_slots, row.round))

    def _order_updates(self, timeline: Timeline, extras: dict[str, Array]) -> Phase:
        task = pb.Task(kind=pb.Task.UPDATE, round=timeline.round, report_loss=bool(self._controller.policy))
        with calling("training.algorithm", self._algorithm, self.scenario.seed, round=timeline.round):
            write_arrays(task.extras, for_devices(self._algorithm) | extras)
        self.context.exchange.begin(task, None if extras else self.weights)
        return Phase(self.context, self._workload, timeline, "update")

    def _update_norms(self, timeline: Timeline, orders: Orders) -> FloatArray:
        if self._algorithm.exchanges_gradients or self.scenario.is_twin:
            before = "a twin's round is planned" if self.scenario.is_twin else "gradients are exchanged"
            raise BadInput(f"scheduling.policy: update norms are not known before {before}")
        self._updates = phase = self._updates or self._order_updates(timeline, {})
        phase.assign(orders)
        return phase.scales(orders.devices) * math.sqrt(self.weights.size)

    def _close(
        self, timeline: Timeline, orders: Orders, heard: IntArray, row: RoundRow, last: RoundRow
    ) -> None:
        context, transfers = self.context, timeline.all_transfers()
        costs = timeline.costs(context.world)
        drain_batteries(context.world, costs)
        outcome = outcome_of(timeline, costs, orders.devices, heard, context.events.now_s)
        rejected = set(transfers["device"][transfers["status"] == Status.REJECTED].tolist())
        row.rejected, row.blocks_used = len(rejected), last.blocks_used + timeline.blocks()
        row.compute_energy_j = last.compute_energy_j + float(costs.compute_j.sum())
        row.radio_energy_j = last.radio_energy_j + float(costs.radio_j.sum())
        row.virtual_time_s = context.events.now_s
        row.logged.update(timeline.logged)
        if self._accountant:
            self._accountant.record(timeline, row)
        self._ledger.add(orders, outcome, transfers)
        self._controller.settle(timeline, outcome, row, self.weights)
        over, every = self.fraction_done(row) == 1, self.scenario.training.eval_every
        self._check_health(row, rejected, over)
        if over or every is None or (every and row.round % every == 0):
            self.evaluate(row)
        if self._controller.policy:
            self._last.keep(outcome, row)

    def _check_health(self, row: RoundRow, rejected: set[int], over: bool) -> None:
        memory = self._memory
        memory.anyone_in_reach |= bool(row.available)
        if row.status == "no_update":
            memory.rounds_without_update += 1
            memory.rounds_all_rejected += bool(rejected - set(self.scenario.faults.garbage_devices))
        else:
            memory.rounds_all_rejected = 0
        if memory.rounds_all_rejected >= (1 if over else _MOST_REJECTED_ROUNDS):
            raise diverged(row.round, "every update is rejected, as not finite or of the wrong shape")
        if over and not memory.anyone_in_reach:
            raise self._controller.nobody_in_reach()
