"""Rounds that do not wait: a device gets new orders when its place is free, and the AP steps when its buffer is full.

Nguyen et al., "Federated Learning with Buffered Asynchronous Aggregation", 2022.

A job's timing is worked out when it is ordered. Its update is computed and fetched only when the AP uses it, from the
model that the device was sent, so the AP keeps one model for each version that a device at work still has.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from airloom_core.arrays import Array, BoolArray, Float32Array, FloatArray, IntArray
from airloom_core.errors import BadInput
from airloom_core.formats.records import RoundRow, Row
from airloom_core.links.transfers import TRANSFER, Status, ends_s
from airloom_core.randomness import Purpose, generator
from airloom_core.rows import NONE, WAVE_KEYS, join_rows, new_grants
from ap_server.control.limits import BadOrders
from ap_server.control.observation import Observation
from ap_server.control.policies import Policy
from ap_server.control.staleness import Staleness
from ap_server.engine import faults
from ap_server.engine.context import Context
from ap_server.engine.decoding import Update
from ap_server.engine.endings import ROUNDING
from ap_server.engine.jobs import JOB, Jobs, PlannedJobs
from ap_server.engine.ledger import Reported, outcome_of_jobs
from ap_server.engine.meter import Outcome
from ap_server.engine.orders import Orders
from ap_server.engine.phase import Phase
from ap_server.engine.receiving import Reception
from ap_server.engine.timeline import Timeline, rows_of
from ap_server.loops.federated import FederatedLoop
from ap_server.loops.stepping import drift

_PATIENCE = 10
"""A round ends with what it has once this many times as many jobs were lost as can be at work or in the buffer."""


@dataclass
class _Versions:
    """What devices at work were sent, by the number of steps that the AP had taken."""

    weights: dict[int, Float32Array] = field(default_factory=dict)
    extras: dict[int, dict[str, Array]] = field(default_factory=dict)


@dataclass
class _Ended:
    """The jobs that have ended in the round so far."""

    jobs: list[Array] = field(default_factory=list)
    transfers: list[Array] = field(default_factory=list)
    delivered: int = 0
    lost: int = 0

    def add(self, jobs: Array, transfers: Array) -> None:
        self.jobs.append(jobs)
        self.transfers.append(transfers)
        lost = int(np.count_nonzero(transfers["status"]))
        self.delivered = self.delivered + len(jobs) - lost
        self.lost = self.lost + lost


class BufferedLoop(FederatedLoop):
    def __init__(self, context: Context, policy: Policy | None) -> None:
        super().__init__(context, policy)
        scenario = self.scenario
        self._jobs = Jobs(context)
        self._versions = _Versions()
        self._staleness = Staleness(scenario)
        self._buffer = scenario.buffer or 1
        self._places = scenario.scheduling.per_round or scenario.devices.count
        self._has_own_bands = context.link.divides_band and not scenario.channel.total_bandwidth_hz
        self._can_look_ahead = self._orders_ignore_time()

    def parts(self) -> Mapping[str, object]:
        own = {"jobs": self._jobs, "versions": self._versions, "events": self.context.events}
        return {**super().parts(), **own, "training.staleness": self._staleness.function}

    def observe(self, round: int, decision: int = 0, also_free: IntArray | None = None) -> Observation:
        seen = super().observe(round)
        busy = self._jobs.busy
        if also_free is not None:
            busy = busy.copy()
            busy[also_free] = False
        devices = seen.devices[~busy[seen.devices]]
        places = min(self._places - int(np.count_nonzero(busy)), len(devices))
        band_hz = self.context.link.total_bandwidth_hz(
            max(places, 1) if self._has_own_bands else self._places
        )
        return replace(
            seen, decision=decision, devices=devices, count=places, places=places, total_bandwidth_hz=band_hz
        )

    def play_round(self, last: RoundRow) -> tuple[RoundRow, list[Row]]:
        events = self.context.events
        row = self._new_row(last.round + 1)
        ended = _Ended()
        self._start_s = events.now_s
        self._decisions = 0
        self._waves = 0
        self._new_wave(row.round)
        while ended.delivered < self._buffer and ended.lost < _PATIENCE * max(self._buffer, self._places):
            none_is_due = self._jobs.next_end_s(row.round, events.now_s) > events.now_s
            if none_is_due:
                self._fill_places(row, ended)
                if self._can_look_ahead:
                    self._look_ahead(row, ended)
            if (next_s := self._jobs.next_end_s(row.round)) == math.inf:
                if not ended.jobs:
                    events.wait_until(events.now_s + self._controller.idle_s)
                break
            ended.add(*self._jobs.finish(min(events.due(next_s), self._buffer - ended.delivered)))
        return self._step_and_close(
            row, last, join_rows(ended.jobs, JOB), join_rows(ended.transfers, TRANSFER)
        )

    def _new_wave(self, round: int) -> None:
        """Start a new set of jobs, or wave. A device works at most once in a wave, whose number keys its draws."""
        self._timeline = Timeline.starting(
            self.context.world, round + self._waves * WAVE_KEYS, self.context.events.now_s
        )
        self._phase = Phase(self.context, self._workload, self._timeline, "update")
        self._in_wave = np.zeros(len(self.context.samples), bool)
        self._waves += 1

    def _decide(self, row: RoundRow, also_free: IntArray | None = None) -> Orders:
        seen = self.observe(row.round, self._decisions, also_free)
        orders = self._controller.decide(seen, _no_trial)
        self._check(orders, seen)
        self._decisions += 1
        row.available = row.available or len(seen.devices)
        row.logged |= orders.log
        if self._in_wave[orders.devices].any():
            self._new_wave(row.round)
        return orders

    def _check(self, orders: Orders, seen: Observation) -> None:
        own_hz = self.scenario.channel.bandwidth_hz
        if orders.keep is not None:
            raise BadOrders(seen, "keep has no use with training.buffer, which says when a round ends")
        if self._has_own_bands and (orders.bandwidth_hz > own_hz * (1 + ROUNDING)).any():
            raise BadOrders(
                seen,
                f"with training.buffer, a device has at most {own_hz:g} Hz (channel.bandwidth_hz); "
                "set channel.total_bandwidth_hz to share one band",
            )

    def _fill_places(self, row: RoundRow, ended: _Ended) -> None:
        if np.count_nonzero(self._jobs.busy) < self._places and (orders := self._decide(row)).devices.size:
            if self._workload.compressor and not self._workload.is_certain:
                self._rehearse(row.round, orders.devices, ended)
            self._start(row, orders, self._plan(orders, self.context.events.now_s))

    def _rehearse(self, round: int, devices: IntArray, ended: _Ended) -> None:
        """Have `devices` do the jobs that they have delivered in this round, which the AP has not fetched yet.

        The size of a device's next payload may depend on what those jobs leave in its memory. `_plan` undoes this
        work together with its own.
        """
        reporting = devices[~faults.drop_out(self.scenario, devices, self._timeline.round)]
        jobs = join_rows(ended.jobs, JOB)
        delivered = join_rows(ended.transfers, TRANSFER)["status"] == Status.DELIVERED
        for rows, columns in self._tasks(round, jobs, delivered & np.isin(jobs["device"], reporting)):
            list(self.context.exchange.fetch(new_grants(jobs["device"][rows], side_only=True, **columns)))

    def _plan(self, orders: Orders, starts_s: FloatArray | float) -> PlannedJobs:
        world, timeline, devices = self.context.world, self._timeline, orders.devices
        timeline.ready_s[devices] = starts_s
        timeline.cut_off_s = self.context.events.now_s + (orders.limit_s or math.inf)
        if timeline.devices_may_stop:
            timeline.leaves_s[devices] = world.leaves_s(devices, self.context.events.now_s)
        extras = self._extras(timeline.round % WAVE_KEYS)
        version = self._downlink.version
        older = self._broadcast(timeline, orders, self._places, extras)
        self._versions.weights |= older | {version: self.weights}
        self._versions.extras |= dict.fromkeys(older.keys() - self._versions.extras.keys(), extras)
        self._versions.extras[version] = extras
        if not self._workload.is_certain:
            # The devices must do the work to report how much it is. They undo it below.
            self._begin(timeline.round % WAVE_KEYS, extras, self.weights, older)
        planned = self._jobs.plan(self._phase, timeline, orders)
        if not self._workload.is_certain:
            self.context.exchange.tell_unheard(devices)
        planned.jobs["version"] = version - timeline.staleness[devices]
        if "downlink_snr" in timeline.grant_columns:
            planned.jobs["downlink_snr"] = timeline.grant_columns["downlink_snr"][devices]
        return planned

    def _start(self, row: RoundRow, orders: Orders, planned: PlannedJobs) -> None:
        self._jobs.start(planned)
        self._in_wave[planned.jobs["device"]] = True
        row.scheduled += len(planned.jobs)
        row.relayed += int(np.count_nonzero(planned.transfers["station"]))
        row.local_steps = max(row.local_steps or 0, int(orders.local_steps.max()))
        if not self._downlink.is_free:
            longest_s = float(planned.jobs["began_s"].max()) - self.context.events.now_s
            missed = int(np.count_nonzero(planned.jobs["version"] != self._downlink.version))
            row.downlink_s = max(row.downlink_s or 0.0, longest_s)
            row.missed_broadcast = (row.missed_broadcast or 0) + missed

    def _orders_ignore_time(self) -> bool:
        """Whether the orders for a place that is free later in the round can be given now, and taken back."""
        scenario, world = self.scenario, self.context.world
        scheduler = scenario.scheduling.policy
        return (
            (scheduler == "random" or (scheduler == "all" and self._places == scenario.devices.count))
            and self._workload.is_certain
            and self._downlink.is_free
            and world.everyone_stays
            and (world.is_steady or not (scenario.uses_relay or ":" in scenario.geometry.bs_path_loss))
            and not (
                self._controller.policy
                or self._jobs.band
                or world.has_batteries
                or scenario.training.round_limit_s
            )
        )

    def _look_ahead(self, row: RoundRow, ended: _Ended) -> None:
        """Fill the places that will be free before the buffer is full all at once, which is many times faster.

        A new job may end sooner than some of them are free. Those are then left for later.
        """
        events, jobs = self.context.events, self._jobs
        times_s, devices = events.peek(self._buffer - ended.delivered)
        count = int(times_s.searchsorted(times_s[-1])) if len(times_s) else 0
        if count < 2:
            return
        times_s = times_s[:count]
        devices = devices[:count]
        orders = self._decide(row, devices)
        if len(orders.devices) != count:
            return
        # A device that is picked again takes its own place, and the others take the places that are left.
        starts_s = np.empty(count)
        again = np.isin(devices, orders.devices)
        starts_s[orders.devices.searchsorted(devices[again])] = times_s[again]
        lots = generator(self.scenario.seed, Purpose.SCHEDULING, 1, row.round, self._decisions)
        starts_s[lots.permutation(np.flatnonzero(~jobs.busy[orders.devices]))] = times_s[~again]
        planned = self._plan(orders, starts_s)
        if (kept := starts_s < planned.ends_s.min()).any():
            ended.add(*jobs.finish(int(np.count_nonzero(kept))))
            self._start(row, orders, PlannedJobs(*(rows[kept] for rows in planned)))

    def _step_and_close(
        self, row: RoundRow, last: RoundRow, jobs: Array, transfers: Array
    ) -> tuple[RoundRow, list[Row]]:
        if self.scenario.uses_relay:
            self._wait_for_backhaul(row.round, transfers)
        reported = self._unreported(jobs)
        factors = self._staleness.factors(reported.staleness, row.round)
        updates = self._fetch(row.round, jobs, transfers, factors, reported)
        update = self._stepper.aggregate(updates, row.round, self.weights.size)
        used = (transfers["status"] == Status.DELIVERED) & (jobs["weight"] > 0)
        if update is not None:
            if count := self.weights.size if self._algorithm.mixes_models else self.model.buffers:
                shares = (jobs["weight"] * factors)[used] / jobs["weight"][used].sum()
                update = update + drift(
                    self._versions.weights, jobs["version"][used], shares, self.weights, count
                )
            self._step(update, row, jobs["device"][used], jobs["steps"][used])
            row.staleness = float(reported.staleness[used].mean())
        versions_in_use = set(self._jobs.jobs["version"][self._jobs.busy].tolist())
        for version in self._versions.weights.keys() - versions_in_use:
            del self._versions.weights[version], self._versions.extras[version]
        outcome, rows = self._record(row, last, jobs, transfers, used, reported)
        self._conclude(row, outcome, transfers)
        if self.fraction_done(row) == 1 and self._jobs.busy.any():
            jobs, transfers = self._jobs.abandon()
            none_used = np.zeros(len(jobs), bool)
            _, abandoned = self._record(row, replace(row), jobs, transfers, none_used, self._unreported(jobs))
            rows += abandoned
        return row, rows

    def _unreported(self, jobs: Array) -> Reported:
        return Reported(self._downlink.version - jobs["version"], *np.full((2, len(jobs)), math.nan))

    def _record(
        self, row: RoundRow, last: RoundRow, jobs: Array, transfers: Array, used: Array, reported: Reported
    ) -> tuple[Outcome, list[Row]]:
        outcome = outcome_of_jobs(self.context, row.round, self._start_s, jobs, transfers, used, reported)
        self._ledger.add_jobs(row.round, jobs, transfers, used, reported.loss)
        self._add_costs(row, last, outcome, int(np.count_nonzero(transfers["start_s"] >= 0)))
        return outcome, rows_of(row.round, "update", transfers, staleness=reported.staleness, copies=False)

    def _wait_for_backhaul(self, round: int, transfers: Array) -> None:
        """The AP steps when the UAVs have sent on what they hold. The shared band has forwarded its uploads."""
        backhaul, events = self.context.backhaul, self.context.events
        if self.scenario.relays_aggregate:
            backhaul.send_held_means(transfers, round, self.weights.size, events.now_s)
        elif not self._jobs.band:
            backhaul.forward(transfers, round, self.weights.size)
        if backhaul.takes_time:
            events.wait_until(
                float(ends_s(transfers)[transfers["status"] == Status.DELIVERED].max(initial=0))
            )

    def _fetch(
        self, round: int, jobs: Array, transfers: Array, factors: FloatArray, reported: Reported
    ) -> Iterator[Update]:
        """The updates of the delivered jobs."""

        def see(rows: IntArray, reports: Array) -> None:
            reported.loss[rows], reported.loss_rms[rows] = reports["loss"], reports["loss_rms"]

        for rows, columns in self._tasks(round, jobs, transfers["status"] == Status.DELIVERED):
            reception = Reception(self.context, self._workload, "update", round, transfers, jobs["weight"])
            yield from reception.updates(rows, reception.fetch(rows, factors, **columns), see)

    def _tasks(self, round: int, jobs: Array, wanted: BoolArray) -> Iterator[tuple[IntArray, dict[str, Any]]]:
        """Set the task of the wanted jobs, and give their rows and the columns of their grants.

        Versions whose broadcasts had extras each need a task of their own.
        """
        versions, places = self._versions, np.flatnonzero(wanted)
        groups = jobs["version"][places] if any(versions.extras.values()) else np.zeros(len(places))
        for rows in (places[groups == group] for group in np.unique(groups)):
            own = jobs.take(rows)
            newest, *older = sorted(set(own["version"].tolist()), reverse=True)
            self._begin(
                round,
                versions.extras[newest],
                versions.weights[newest],
                {n: versions.weights[n] for n in older},
            )
            columns = {"round": own["key"], "steps": own["steps"], "downlink_snr": own["downlink_snr"]}
            columns["older_version"] = np.where(own["version"] == newest, NONE, own["version"])
            yield rows, columns


def _no_trial(orders: Orders) -> FloatArray:
    raise BadInput(
        "scheduling.policy: with training.buffer, update norms are not known before devices are picked"
    )
