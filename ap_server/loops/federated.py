"""The federated loop: observe, decide, downlink, compute, link, aggregate, step, meter, record."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from airloom_core.arrays import Array, BoolArray, Float32Array, FloatArray, IntArray
from airloom_core.errors import BadInput
from airloom_core.formats.records import RoundRow, Row
from airloom_core.learning.attributes import for_devices
from airloom_core.learning.catalogue import build_algorithm, initial_weights
from airloom_core.links.transfers import Status
from airloom_core.rows import NONE
from airloom_core.user_calls import calling
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.tensors import write_arrays, write_tensor
from ap_server.control.controller import Controller
from ap_server.control.observation import Observation
from ap_server.control.observer import Observer
from ap_server.control.policies import Policy
from ap_server.control.twin.control import TwinController
from ap_server.engine import faults
from ap_server.engine.accountant import Accountant
from ap_server.engine.context import Context
from ap_server.engine.decoding import Update
from ap_server.engine.downlink import Downlink
from ap_server.engine.gradients import gather
from ap_server.engine.ledger import DeviceLedger, LastOutcome, outcome_of
from ap_server.engine.meter import Outcome
from ap_server.engine.orders import Orders
from ap_server.engine.phase import Phase
from ap_server.engine.timeline import Timeline, drain_batteries
from ap_server.engine.workload import Workload
from ap_server.loops.hierarchy import EdgeModels
from ap_server.loops.loop import Loop, diverged
from ap_server.loops.stepping import GlobalStepper, drift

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
        self._downlink = Downlink(context, self.weights)
        self._edges = EdgeModels()
        self._observer = Observer(context, workload, self._downlink)
        self._stepper = GlobalStepper(context, self._algorithm)
        self._controller = (
            TwinController(context, policy, workload)
            if self.scenario.is_twin
            else Controller(context, policy)
        )
        self._ledger = DeviceLedger(context)
        self._last = LastOutcome()
        self._updates: Phase | None = None
        privacy = self.scenario.privacy
        devices = len(context.samples)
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
            "downlink": self._downlink,
            "edges": self._edges,
            **self._controller.parts(),
            "training.algorithm": self._algorithm,
            "aggregation.rule": self._stepper.aggregator,
            **({"privacy": self._accountant} if self._accountant else {}),
        }

    def fraction_done(self, last: RoundRow) -> float:
        if self.context.stops_early(last):
            return 1.0
        by_time = last.virtual_time_s / (self.scenario.training.stop_at_time_s or math.inf)
        return max(self._controller.fraction_done(last), min(by_time, 0.99))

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
        return self._observer.observe(round, self._stations_out(round), self._last.outcome)

    def play_round(self, last: RoundRow) -> tuple[RoundRow, list[Row]]:
        context = self.context
        controller = self._controller
        row = self._new_row(last.round + 1)
        seen = controller.observe(self.observe(row.round), self.weights)
        timeline = Timeline.starting(context.world, row.round, context.events.now_s)
        self._updates = None
        timeline.cut_off_s = timeline.start_s + (self.scenario.training.round_limit_s or math.inf)
        self._began_s = timeline.ready_s.copy()
        orders = controller.decide(seen, partial(self._update_norms, timeline))
        timeline.cut_off_s = min(timeline.start_s + (orders.limit_s or math.inf), controller.deadline_s)
        _describe(row, seen, orders)
        contributors = self._learn(timeline, orders, row)
        if context.events.now_s == timeline.start_s or not orders.devices.size:
            context.events.wait_until(min(timeline.start_s + controller.idle_s, timeline.cut_off_s))
        transfers = timeline.all_transfers()
        costs = timeline.costs(context.world)
        drain_batteries(context.world, costs)
        if self.scenario.edge_rounds > 1:
            self._average_edges(row, orders, contributors)
        outcome = outcome_of(timeline, costs, orders.devices, contributors, context.events.now_s)
        self._add_costs(row, last, outcome, timeline.blocks())
        self._ledger.add(timeline, orders, outcome, transfers, self._began_s)
        if not self._downlink.is_free and orders.devices.size:
            row.downlink_s = min(float(self._began_s.max()), context.events.now_s) - timeline.start_s
            row.missed_broadcast = int(np.count_nonzero(timeline.staleness[orders.devices]))
            row.staleness = float(timeline.staleness[contributors].mean()) if contributors.size else None
        row.logged.update(timeline.logged)
        if self._accountant:
            self._accountant.record(timeline, row)
        if (kept := controller.settle(timeline, outcome, row, self.weights)) is not self.weights:
            self._memory.weights = kept
            self._downlink.version += 1
            self._stepper.restart(row.round)
        self._conclude(row, outcome, transfers)
        return row, timeline.rows()

    def _stations_out(self, round: int) -> BoolArray:
        out = faults.stations_out(self.scenario, round)
        if self.scenario.relay.battery_j:
            out[1:] |= self.context.world.flights.are_empty(self.context.events.now_s)[: len(out) - 1]
        return out

    def _new_row(self, round: int) -> RoundRow:
        uavs_out = int(np.count_nonzero(self._stations_out(round))) if self.scenario.uses_relay else 0
        return RoundRow(round, status="no_update", uav_out=uavs_out)

    def _learn(self, timeline: Timeline, orders: Orders, row: RoundRow) -> IntArray:
        """Play the round's phases, step the model, and give the devices whose last upload was used."""
        extras: dict[str, Array] = {}
        if self._algorithm.exchanges_gradients and orders.devices.size:
            self.context.exchange.begin(pb.Task(kind=pb.Task.GRADIENT, round=row.round), self.weights)
            phase = Phase(self.context, self._workload, timeline, "gradient")
            received = self._controller.overhear(self._collect(phase, orders, row))
            gradients = gather(received, phase, self.context.samples, self.weights.size)
            phase.close()
            if gradients is None:
                return phase.contributors
            row.train_loss, row.dissimilarity = gradients.loss, gradients.dissimilarity
            if self._controller.is_satisfied(gradients):
                row.status = "stopped"
                return phase.contributors
            orders = orders.only(orders.devices.searchsorted(phase.contributors))
            extras = {"gradient": gradients.gradient}
        if orders.devices.size and not self._updates:
            self._updates = self._order_updates(timeline, orders, extras)
        phase = self._updates or Phase(self.context, self._workload, timeline, "update")
        updates = self._collect(phase, orders, row)
        if self.scenario.edge_rounds > 1:
            self._edges.add(updates)
            phase.close()
            return phase.contributors
        update = self._stepper.aggregate(updates, row.round, self.weights.size)
        phase.close()
        if update is not None:
            used = orders.devices.searchsorted(phase.contributors)
            if self.model.buffers and timeline.staleness.any():
                update = update + self._drift_of_statistics(
                    orders.only(used), timeline.staleness[phase.contributors]
                )
            self._step(update, row, phase.contributors, orders.local_steps[used])
        return phase.contributors

    def _drift_of_statistics(self, used: Orders, staleness: IntArray) -> Float32Array:
        """Of devices of which some have missed the broadcast."""
        weights = self.context.samples[used.devices] if used.weight is None else used.weight
        models, versions = self._downlink.models, self._downlink.version - staleness
        return drift(models, versions, weights / weights.sum(), self.weights, self.model.buffers)

    def _collect(self, phase: Phase, orders: Orders, row: RoundRow) -> Iterator[Update]:
        if not orders.devices.size:
            return iter(())
        return phase.collect(orders, partial(self._controller.allocator.time_slots, row.round))

    def _order_updates(self, timeline: Timeline, orders: Orders, more: dict[str, Array]) -> Phase:
        """Send the devices the model, unless they have it from the gradients, and `more`."""
        extras = self._extras(timeline.round) | more
        older = self._broadcast(timeline, orders, len(orders.devices), extras)
        if self._edges.changes:
            older = self._edges.models(self.weights)
            versions = timeline.grant_columns["older_version"] = np.full(len(timeline.ready_s), NONE)
            versions[orders.devices] = np.where(np.isin(orders.station, list(older)), orders.station, NONE)
        if not more:
            self._began_s = timeline.ready_s.copy()
        self._begin(timeline.round, extras, None if more else self.weights, older)
        return Phase(self.context, self._workload, timeline, "update")

    def _extras(self, round: int) -> dict[str, Array]:
        with calling("training.algorithm", self._algorithm, self.scenario.seed, round=round):
            return for_devices(self._algorithm)

    def _broadcast(
        self, timeline: Timeline, orders: Orders, sharers: int, extras: dict[str, Array]
    ) -> dict[int, Float32Array]:
        """Put the downlink on the timeline, and give the older models that the devices that miss it work from."""
        if self._downlink.is_free:
            return {}
        downlink = self._downlink
        devices = orders.devices
        count = len(timeline.ready_s)
        values = self.weights.size + sum(np.asarray(array).nbytes for array in extras.values()) // 4
        band_hz = self.context.link.total_bandwidth_hz(sharers)
        got = downlink.broadcast(timeline.round, devices, orders.station, band_hz, self.weights, values)
        timeline.ready_s[devices] += got.seconds
        timeline.staleness[devices] = downlink.version - got.version
        missed = got.version != downlink.version
        columns = timeline.grant_columns
        columns.setdefault("downlink_snr", np.full(count, math.inf))[devices] = got.snr
        older_version = np.where(missed, got.version, NONE)
        columns.setdefault("older_version", np.full(count, NONE))[devices] = older_version
        return {version: downlink.models[version] for version in set(got.version[missed].tolist())}

    def _begin(
        self,
        round: int,
        extras: dict[str, Array],
        weights: Float32Array | None,
        older: dict[int, Float32Array],
    ) -> None:
        task = pb.Task(kind=pb.Task.UPDATE, round=round, report_loss=bool(self._controller.policy))
        write_arrays(task.extras, extras)
        for version, model in older.items():
            write_tensor(task.older_weights[version], model)
        self.context.exchange.begin(task, weights)

    def _update_norms(self, timeline: Timeline, orders: Orders) -> FloatArray:
        if self._algorithm.exchanges_gradients or self.scenario.is_twin:
            before = "a twin's round is planned" if self.scenario.is_twin else "gradients are exchanged"
            raise BadInput(f"scheduling.policy: update norms are not known before {before}")
        self._updates = phase = self._updates or self._order_updates(timeline, orders, {})
        phase.assign(orders)
        return phase.scales(orders.devices) * math.sqrt(self.weights.size)

    def _average_edges(self, row: RoundRow, orders: Orders, contributors: IntArray) -> None:
        """Every `edge_rounds` rounds, and in the last, each UAV that is not out sends its model on."""
        context = self.context
        edges = self._edges
        row.delivered = len(contributors)
        row.status = "edge" if contributors.size else row.status
        row.virtual_time_s = now_s = context.events.now_s
        if row.round % self.scenario.edge_rounds and self.fraction_done(row) < 1:
            return
        out = self._stations_out(row.round)
        stations = [station for station in sorted(edges.changes) if not out[station]]
        for station in [station for station in stations if station]:
            through_s = context.backhaul.send_model(station, row.round, now_s, self.weights.size)
            if through_s == math.inf:
                stations.remove(station)
                context.events.wait_until(float(context.world.flights.empty_s[station - 1]))
            else:
                context.events.wait_until(through_s + self.scenario.relay.delay_s)
        if (update := edges.hand_in(stations)) is not None:
            steps = orders.local_steps[orders.devices.searchsorted(contributors)]
            self._step(update, row, contributors, steps)

    def _step(self, update: Float32Array, row: RoundRow, contributors: IntArray, steps: IntArray) -> None:
        self._memory.weights = self._stepper.step(self.weights, update, row.round, contributors, steps)
        self._downlink.version += 1
        row.status = "updated"
        row.delivered = len(contributors)

    def _add_costs(self, row: RoundRow, last: RoundRow, outcome: Outcome, blocks: int) -> None:
        row.blocks_used = last.blocks_used + blocks
        row.virtual_time_s = self.context.events.now_s
        row.compute_energy_j = last.compute_energy_j + float(outcome.compute_j.sum())
        row.radio_energy_j = last.radio_energy_j + float(outcome.radio_j.sum())

    def _conclude(self, row: RoundRow, outcome: Outcome, transfers: Array) -> None:
        """Judge the round, evaluate the model if it is time to, and keep the outcome for the controller."""
        rejected = set(transfers["device"][transfers["status"] == Status.REJECTED].tolist())
        row.rejected = len(rejected)
        over = self.fraction_done(row) == 1
        every = self.scenario.training.eval_every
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


def _describe(row: RoundRow, seen: Observation, orders: Orders) -> None:
    row.available = len(seen.devices)
    row.logged = dict(orders.log)
    row.scheduled = len(orders.devices)
    row.relayed = int(np.count_nonzero(orders.station))
    row.local_steps = int((orders.local_steps if row.scheduled else seen.local_steps).max())
    bands_hz = orders.bandwidth_hz
    if orders.block is not None:  # devices may share a block
        bands_hz = bands_hz[np.unique(orders.block, return_index=True)[1]]
    row.bandwidth_hz = float(bands_hz.sum() if seen.divides_band else bands_hz.max(initial=0))
