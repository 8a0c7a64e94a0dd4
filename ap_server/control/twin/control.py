"""The twin as a controller: it plans power, CPU speed, steps and routes, and judges what came of them."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from airloom_core.arrays import Float32Array, FloatArray
from airloom_core.channel.digital import HOPELESS_BITS_PER_S_PER_HZ
from airloom_core.errors import BadInput, Infeasible, RunFailed
from airloom_core.formats.records import RoundRow
from airloom_core.links.transfers import Status
from airloom_core.user_calls import calling
from ap_server.control.controller import Controller
from ap_server.control.observation import Observation
from ap_server.control.policies import Policy
from ap_server.control.twin.checks import MAX_ROUNDS, build_control, lacks_target
from ap_server.control.twin.ledger import COSTS, VehicleLedger
from ap_server.control.twin.planner import Planner
from ap_server.control.twin.progress import Progress
from ap_server.control.twin.situation import Decision, Situation, broken_rule
from ap_server.control.twin.target import describe
from ap_server.energy import DeadlineTooShort
from ap_server.engine.context import Context
from ap_server.engine.decoding import Update
from ap_server.engine.gradients import Gradients
from ap_server.engine.meter import Outcome
from ap_server.engine.orders import Orders
from ap_server.engine.timeline import Timeline
from ap_server.engine.workload import Workload

_ROUNDING = 1 + 1e-9
_IDLE_SHARE = 0.01  # of the deadline: the longest wait before looking for vehicles again
_FIRST_ROUND_SHARE = 1 / 30  # of the deadline: how long a round is expected to last before any has


@dataclass
class _Memory:
    planned_j: float = 0.0
    fraction: float = 0.0
    round_s: float = 0.0
    """How long the last planned round lasted."""
    out_of_time: bool = False
    """Whether the deadline came before the target and before the plan's end."""


@dataclass
class _Planned:
    """The round in hand."""

    situation: Situation
    decision: Decision
    wall_time_s: float


class TwinController(Controller):
    def __init__(self, context: Context, policy: Policy | None, workload: Workload) -> None:
        super().__init__(context, policy)
        scenario, twin = self.scenario, self.scenario.twin
        assert twin.deadline_s is not None
        if twin.target_accuracy is not None and not context.dataset.classification:
            raise BadInput("twin.target_accuracy: the labels are numbers, not classes; set twin.target_loss")
        self._deadline_s = twin.deadline_s
        self._target = describe(scenario)
        self._bits = workload.bits
        by_formula = twin.control in ("static", "dynamic") or lacks_target(scenario)
        usually = not by_formula and self._target is not None
        self._stops = usually if twin.stop_at_target is None else twin.stop_at_target
        self._control = build_control(scenario)
        self._memory = _Memory()
        self._planner = Planner(context, workload, twin.deadline_s)
        self._progress = Progress(context)
        self._ledger = VehicleLedger(context)
        self._planned: _Planned | None = None
        self.idle_s = min(self.idle_s, _IDLE_SHARE * twin.deadline_s)
        # A plan without a reserve ends on the deadline itself, give or take rounding.
        self.deadline_s = twin.deadline_s * (1 if self._planner.reserve_s else _ROUNDING)

    def parts(self) -> Mapping[str, object]:
        own = {"twin": self._memory, **self._progress.parts(), "twin.control": self._control}
        return {**super().parts(), **own}

    def observe(self, seen: Observation, weights: Float32Array) -> Observation:
        """Only vehicles with a route that can be planned on are available, and the better route is their own."""
        self._progress.begin(seen.round, weights)
        self._gains = self._gains_ahead(seen)
        self._in_reach = devices = np.flatnonzero(self._gains.any(axis=0))
        return replace(
            seen, devices=devices, count=min(seen.count, len(devices)), station=self._gains.argmax(axis=0)
        )

    def _gains_ahead(self, seen: Observation) -> FloatArray:
        return self._planner.gains(seen, self._memory.round_s or _FIRST_ROUND_SHARE * self._deadline_s)

    def _share_band(self, seen: Observation, orders: Orders) -> Orders:
        """The parts of a shared band are left to the plan, unless `allocation.policy` sets them."""
        orders = super()._share_band(seen, orders)
        scenario = self.scenario
        planned = scenario.channel.total_bandwidth_hz and scenario.allocation.policy in (None, "weighted")
        return replace(orders, bandwidth_hz=None) if planned else orders

    def complete(self, seen: Observation, orders: Orders) -> Orders:
        self._planned = None
        if orders.devices.size:
            began = time.perf_counter()
            if self.policy or self.scenario.relay.flight != "hover":
                # The UAVs may have been steered since the observation.
                gains = self._gains_ahead(seen)
                self._gains = np.where(self._gains > 0, np.where(gains > 0, gains, self._gains), 0.0)
            situation = self._planner.situation(seen, orders, self._gains, self._progress.history())
            decision = self._decide(seen, situation, orders)
            self._planned = _Planned(situation, decision, time.perf_counter() - began)
            each = decision.vehicles
            steps = np.full(len(orders.devices), int(decision.local_steps))
            orders = replace(
                orders,
                local_steps=steps if orders.local_steps is None else orders.local_steps,
                cpu_hz=each.cpu_hz,
                power_w=each.power_w,
                bandwidth_hz=each.bandwidth_hz,
                station=each.station,
            )
            if not (orders.limit_s or self.scenario.training.round_limit_s):
                # The link's usual limit would cut off an upload that is slow by plan.
                hopeless_s = seen.payload_bits / (HOPELESS_BITS_PER_S_PER_HZ * orders.bandwidth_hz.min())
                orders = replace(
                    orders, limit_s=hopeless_s + 2 * self.scenario.faults.slowdown * float(each.time_s)
                )
        self._orders = super().complete(seen, orders)
        return self._orders

    def _decide(self, seen: Observation, situation: Situation, given: Orders) -> Decision:
        """The decision of `twin.control`, with whatever `control.policy` has ordered in its place."""
        try:
            with calling("twin.control", self._control, seen.seed, round=seen.round):
                decision = _checked(self._control(situation), situation)
        except DeadlineTooShort as error:
            shortest_s = seen.time_s + error.shortest_deadline_s
            vehicle = int(given.devices[error.vehicle])
            raise DeadlineTooShort(self._deadline_s, shortest_s, vehicle, error.cause) from None
        if given.local_steps is not None:
            decision = situation.cheapest(int(given.local_steps.max()), decision.rounds_left)
        ordered = given.cpu_hz, given.power_w, given.station
        if all(values is None for values in ordered):
            return decision
        each = decision.vehicles
        planned = each.cpu_hz, each.power_w, each.station
        merged = (plan if order is None else order for order, plan in zip(ordered, planned, strict=True))
        cpu_hz, power_w, station = merged
        return situation.given(
            decision.local_steps, decision.rounds_left, cpu_hz, power_w, station, each.bandwidth_hz
        )

    @property
    def _is_guarded(self) -> bool:
        return bool(self._planned and self._planned.decision.guarded)

    @property
    def _is_harmed(self) -> bool:
        planned = self._planned
        return bool(planned and self._is_guarded and self._progress.is_harmed(planned.decision.safe_steps))

    def overhear(self, gradients: Iterator[Update]) -> Iterator[Update]:
        return self._progress.overhear(gradients)

    def is_satisfied(self, gradients: Gradients) -> bool:
        progress = self._progress
        progress.see_gradients(gradients)
        is_there = self._stops and (progress.met or progress.seems_met)
        # Waiting for a round that hears everyone is in vain if the schedule itself leaves vehicles out.
        waits = progress.is_misled and len(self._orders.devices) == len(self._in_reach)
        return is_there or self._is_harmed or (self._is_guarded and waits)

    def settle(
        self, timeline: Timeline, outcome: Outcome, row: RoundRow, weights: Float32Array
    ) -> Float32Array:
        progress, memory, planned = self._progress, self._memory, self._planned
        time_left_s = self._deadline_s - row.virtual_time_s
        if self._stops and row.status == "stopped" and progress.seems_met:
            progress.conclude(row.round, weights)
        row.target_gap = progress.gap
        if planned and row.status == "updated":
            overrun = outcome.duration_s / float(planned.decision.vehicles.time_s)
            progress.see_update(weights, int(planned.decision.local_steps), overrun, self._is_guarded)
            memory.round_s = outcome.duration_s
        if not progress.met and self._is_harmed:
            weights = progress.undo()
        rounds_left = planned.decision.rounds_left - (row.status != "no_update") if planned else math.inf
        finished = (
            (self._stops and progress.met) or rounds_left <= 0 or row.round == self.scenario.training.rounds
        )
        over = finished or time_left_s <= 0 or self.context.stops_early(row)
        if over:
            progress.conclude(row.round, weights)
            weights = progress.better_of(row.round, weights)
        if time_left_s <= 0 and not progress.met:
            was_cut = (timeline.all_transfers()["status"] == Status.CUT_OFF).any()
            memory.out_of_time = bool(not finished or (was_cut and row.virtual_time_s >= self.deadline_s))
        if over or self.scenario.twin.needs_validation:
            row.target_gap = progress.gap
        by_time = row.virtual_time_s / self._deadline_s
        by_rounds = row.round / (row.round + max(rounds_left, 1))
        memory.fraction = 1.0 if over else max(memory.fraction, min(max(by_time, by_rounds), 0.99))
        row.deadline_slack_s = time_left_s
        if planned:
            row.optimiser_wall_time_s = planned.wall_time_s
            if not over:
                fastest = planned.situation.cheapest(planned.decision.local_steps, 1, 0.0).vehicles
                row.deadline_slack_s -= rounds_left * float(fastest.time_s)
        self._account(timeline, outcome, row)
        return weights

    def _account(self, timeline: Timeline, outcome: Outcome, row: RoundRow) -> None:
        costs = np.zeros((len(COSTS), self.scenario.devices.count))
        if planned := self._planned:
            devices, each = planned.situation.devices, planned.decision.vehicles
            computed = sent = np.ones(len(devices))
            if row.status == "stopped":  # only the gradients' part of the plan was ordered
                problem = planned.situation.problem
                computed = problem.cycles(1) / problem.cycles(planned.decision.local_steps)
                sent = sent * self._bits["gradient"] / sum(self._bits.values())
            unsent_s = (1 - sent) * each.radio_j / each.power_w
            costs[:, devices] = (
                *(each.compute_s * computed, each.radio_s - unsent_s),
                *(each.compute_j * computed, each.radio_j * sent),
            )
        self._memory.planned_j += float(costs[2:].sum())
        row.planned_energy_j = self._memory.planned_j
        self._ledger.add(timeline, self._in_reach, self._orders, outcome, costs)

    def fraction_done(self, last: RoundRow) -> float:
        return self._memory.fraction

    def nobody_in_reach(self) -> Exception:
        return Infeasible(
            f"no vehicle could send before the deadline: none was ever in reach at {HOPELESS_BITS_PER_S_PER_HZ} "
            "bit/s/Hz or more, even at full power; raise the SNR or devices.power_w"
        )

    def _gave_up(self, last: RoundRow) -> bool:
        scenario = self.scenario
        steers = scenario.twin.control == "adaptive" and not lacks_target(scenario)
        was_ended = self._memory.out_of_time or last.round == (scenario.training.rounds or MAX_ROUNDS)
        return steers and not (self._progress.met or was_ended or self.context.stops_early(last))

    def summary(self, last: RoundRow) -> dict[str, Any]:
        over = self._memory.fraction == 1
        notes = []
        if lacks_target(self.scenario):
            notes.append(
                "adaptive has no target to steer by, so it followed the formula as dynamic does; "
                "set twin.target_accuracy or twin.target_loss"
            )
        if over and self._progress.some_never_reported:
            notes.append(
                "the target could not be proved, as some vehicle was never heard; set a validation target"
            )
        elif over and self._gave_up(last):
            notes.append(
                "adaptive stopped, as the target is out of reach in this time at a sane price, and kept its best "
                "model; relax the target, or raise twin.deadline_s or twin.max_price"
            )
        return {
            "planned_energy_j": last.planned_energy_j,
            "deadline_met": not self._memory.out_of_time if over else None,
            "target": self._target,
            "target_met": self._progress.met if over and self._target else None,
            "notes": [*notes, *self.allocator.notes()],
        }


def _checked(decision: object, situation: Situation) -> Decision:
    if not isinstance(decision, Decision):
        raise RunFailed(
            f"twin.control returned a {type(decision).__name__}; "
            "return what situation.cheapest or situation.given gives"
        )
    if rule := broken_rule(decision, situation.problem):
        raise RunFailed(f"twin.control must give {rule}, but did not in round {situation.round}")
    return decision
