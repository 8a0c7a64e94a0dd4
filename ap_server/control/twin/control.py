"""The twin's place in the federated loop: ask the controller, give its orders, and judge the outcome."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from airloom_core.arrays import Float32Array
from airloom_core.channel.digital import HOPELESS_BITS_PER_S_PER_HZ
from airloom_core.errors import BadInput, RunFailed
from airloom_core.formats.records import RoundRow
from airloom_core.learning.model import Model
from ap_server.control.twin.checks import build_controller, lacks_target
from ap_server.control.twin.ledger import COSTS, Ledger
from ap_server.control.twin.planner import Planner
from ap_server.control.twin.progress import Progress
from ap_server.control.twin.situation import Decision, Situation
from ap_server.control.twin.target import describe
from ap_server.energy import DeadlineTooShort
from ap_server.loops.federated.control import Control
from ap_server.loops.federated.gradients import Gradients
from ap_server.loops.federated.round import Round
from ap_server.loops.loop import Setting

_ROUNDING = 1 + 1e-9
_IDLE_SHARE = 0.01  # of the deadline: the longest wait before looking for vehicles again


@dataclass
class _Memory:
    planned_j: float = 0.0
    fraction: float = 0.0


@dataclass
class _Orders:
    """The round in hand."""

    situation: Situation
    decision: Decision
    wall_time_s: float


class TwinControl(Control):
    def __init__(self, setting: Setting, model: Model, weights: Float32Array) -> None:
        self._scenario = scenario = setting.scenario
        twin = scenario.twin
        assert twin.deadline_s is not None
        if twin.target_accuracy is not None and not setting.dataset.classification:
            raise BadInput("twin.target_accuracy: the labels are numbers, not classes; set twin.target_loss")
        self._deadline_s, self._target = twin.deadline_s, describe(scenario)
        by_formula = twin.control in ("static", "dynamic") or lacks_target(scenario)
        usually = not by_formula and self._target is not None
        self._stops = usually if twin.stop_at_target is None else twin.stop_at_target
        self._may_run_late = by_formula and not self._stops
        self._controller, self._memory = build_controller(scenario), _Memory()
        self._planner = Planner(scenario, setting.samples, weights.size, twin.deadline_s)
        self._progress, self._ledger = Progress(setting, model), Ledger(setting)
        self._in_reach = np.zeros(scenario.devices.count, bool)
        self._orders: _Orders | None = None

    def parts(self) -> Mapping[str, object]:
        return {
            "twin": self._memory,
            "twin.progress": self._progress.memory,
            "twin.control": self._controller,
        }

    def admit(self, round: Round, weights: Float32Array) -> None:
        self._progress.begin(round, weights)
        gains = self._planner.gains(round)
        self._in_reach = np.asarray(gains.any(axis=0))
        round.devices, round.paths.via_uav = np.flatnonzero(self._in_reach), gains[1] > gains[0]
        round.idle_s = min(round.idle_s, _IDLE_SHARE * self._deadline_s)

    def plan(self, round: Round) -> None:
        self._orders = None
        if not round.devices.size:
            return
        began, devices, paths = time.perf_counter(), round.devices, round.paths
        situation = self._planner.situation(round, self._progress.history())
        try:
            decision = _checked(self._controller(situation), situation)
        except DeadlineTooShort as error:
            shortest_s = round.start_s + error.shortest_deadline_s
            raise DeadlineTooShort(self._deadline_s, shortest_s, int(devices[error.vehicle])) from None
        self._orders, each = _Orders(situation, decision, time.perf_counter() - began), decision.vehicles
        round.steps, round.cpu_hz[devices] = int(decision.local_steps), each.cpu_hz
        paths.power_w[devices], paths.via_uav[devices] = each.power_w, each.via_uav
        if round.cut_off_s == math.inf:  # the usual limit would cut off an upload that is slow by plan
            hopeless_s = self._planner.bits / (HOPELESS_BITS_PER_S_PER_HZ * paths.bandwidth_hz[devices].min())
            round.cut_off_s = (
                round.start_s + hopeless_s + 2 * self._scenario.faults.slowdown * float(each.time_s)
            )

    def is_satisfied(self, round: Round, gradients: Gradients) -> bool:
        self._progress.see_gradients(round, gradients)
        return self._stops and self._progress.met

    def settle(self, round: Round, row: RoundRow, weights: Float32Array) -> None:
        progress, orders, time_left_s = self._progress, self._orders, self._deadline_s - round.end_s
        row.target_gap = progress.gap
        if orders and row.status == "updated":
            progress.see_update(round, weights, float(orders.decision.vehicles.time_s))
        rounds_left = orders.decision.rounds_left - (row.status != "no_update") if orders else math.inf
        over = (
            (self._stops and progress.met)
            or rounds_left <= 0
            or round.number == self._scenario.training.rounds
            or (time_left_s <= 0 and (not self._may_run_late or row.status == "no_update"))
        )
        if over:
            progress.conclude(round, weights)
        if over or self._scenario.twin.needs_validation:
            row.target_gap = progress.gap
        by_time, by_rounds = (
            round.end_s / self._deadline_s,
            round.number / (round.number + max(rounds_left, 1)),
        )
        self._memory.fraction = (
            1.0 if over else max(self._memory.fraction, min(max(by_time, by_rounds), 0.99))
        )

        row.deadline_slack_s = time_left_s
        if orders:
            row.optimiser_wall_time_s = orders.wall_time_s
            if not over:
                fastest = orders.situation.cheapest(round.steps, 1, 0.0).vehicles
                row.deadline_slack_s -= rounds_left * float(fastest.time_s)
        self._account(round, row)

    def _account(self, round: Round, row: RoundRow) -> None:
        count, planner = self._scenario.devices.count, self._planner
        ordered, planned = np.zeros(count, bool), np.zeros((len(COSTS), count))
        if self._orders:
            devices, each = self._orders.situation.devices, self._orders.decision.vehicles
            computed = sent = np.ones(len(devices))
            if row.status == "stopped":  # only the gradients' part of the plan was ordered
                problem = self._orders.situation.problem
                computed = problem.cycles(1) / problem.cycles(round.steps)
                sent = sent * planner.gradient_bits / planner.bits
            unsent_s = (1 - sent) * each.radio_j / each.power_w
            ordered[devices] = True
            planned[:, devices] = (
                *(each.compute_s * computed, each.radio_s - unsent_s),
                *(each.compute_j * computed, each.radio_j * sent),
            )
        self._memory.planned_j += float(planned[2:].sum())
        row.planned_energy_j = self._memory.planned_j
        self._ledger.add(round, self._in_reach, ordered, planned)

    def fraction_done(self, last: RoundRow) -> float:
        return self._memory.fraction

    def summary(self, last: RoundRow) -> dict[str, Any]:
        over, notes = self._memory.fraction == 1, []
        if lacks_target(self._scenario):
            notes.append(
                "adaptive has no target to steer by, so it followed the formula as dynamic does; "
                "set twin.target_accuracy or twin.target_loss"
            )
        if over and self._progress.never_heard_everyone:
            notes.append(
                "the target could not be proved, as no round heard every vehicle; set a validation target"
            )
        return {
            "planned_energy_j": last.planned_energy_j,
            "deadline_met": last.virtual_time_s <= self._deadline_s * _ROUNDING if over else None,
            "target": self._target,
            "target_met": self._progress.met if over and self._target else None,
            "notes": notes,
        }


def _checked(decision: object, situation: Situation) -> Decision:
    if not isinstance(decision, Decision):
        raise RunFailed(
            f"twin.control returned a {type(decision).__name__}; "
            "return what situation.cheapest or situation.given gives"
        )
    problem, each = situation.problem, decision.vehicles
    counts = decision.local_steps, decision.rounds_left
    rules = {
        "whole numbers of local steps and rounds left, 1 or more": all(n >= 1 and n % 1 == 0 for n in counts),
        "CPU speeds above 0 and up to devices.cpu_hz": (each.cpu_hz > 0) & (each.cpu_hz <= problem.f_max_hz),
        "powers above 0 and up to devices.power_w": (each.power_w > 0) & (each.power_w <= problem.p_max_w),
        "routes whose gain is above 0": np.where(each.via_uav, problem.gain_uav, problem.gain_bs) > 0,
        "at most twin.max_relayed vehicles to the UAV": problem.max_relayed is None
        or each.via_uav.sum() <= problem.max_relayed,
    }
    for rule, kept in rules.items():
        if not np.all(kept):
            raise RunFailed(f"twin.control must give {rule}, but did not in round {situation.round}")
    return decision
