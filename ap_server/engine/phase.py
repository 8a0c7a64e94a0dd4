"""One payload from each of a round's devices: they compute it, and the link carries it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from airloom_core.arrays import Array, BoolArray, FloatArray, IntArray
from airloom_core.links.transfers import Status, Uploads, ends_s, new_transfers
from airloom_core.needs import Feature
from airloom_core.rows import NONE, REPORT, new_grants
from airloom_core.user_calls import paused
from ap_server.engine import faults
from ap_server.engine.context import Context
from ap_server.engine.decoding import Update
from ap_server.engine.endings import cut_off
from ap_server.engine.exchange import Fetched
from ap_server.engine.meter import COMPUTING, computing_j
from ap_server.engine.orders import Orders
from ap_server.engine.planning import plan
from ap_server.engine.receiving import Reception
from ap_server.engine.timeline import Timeline
from ap_server.engine.workload import Workload

_GRADIENT_SLOTS = 1 << 32  # gradients use slot numbers from here on, so their fades differ from updates'

SlotAllocator = Callable[["Phase", Orders], tuple[IntArray, FloatArray]]
"""Gives the device of each time slot, and the weight of each of the orders' devices."""


class _Work(NamedTuple):
    """The computing of some devices. Only a dropout, leaving or an empty battery stops it here, not a cut-off."""

    seconds_per_sample: FloatArray
    done_s: FloatArray
    stops_s: FloatArray
    status: IntArray
    left_j: FloatArray


class Phase:
    """The computing and sending of one payload, a gradient or an update. Arrays have an entry for every device.

    Call `Exchange.begin` with the task before any device is asked for its payload.
    """

    def __init__(self, context: Context, workload: Workload, timeline: Timeline, payload: str) -> None:
        self._context, self._workload, self._timeline, self.payload = context, workload, timeline, payload
        count = len(context.samples)
        self.first_slot = _GRADIENT_SLOTS * (payload == "gradient")
        self.reports = np.zeros(count, REPORT)
        """What each device has reported, or else what is expected of it."""
        self._cpu_hz, self._steps = np.zeros(count), np.zeros(count, np.int64)
        self._works, self._reported, self._awaited = np.zeros((3, count), bool)
        """Who computes; who has reported; and whose report a policy has waited for."""
        self.contributors: IntArray = np.zeros(0, np.int64)
        """The devices whose payload was used, once `collect` is over."""

    def assign(self, orders: Orders) -> None:
        """Set the work of the devices that have not done it yet. A device is out of reach once its UAV is out."""
        if self._timeline.devices_may_stop:
            leaves_s = self._timeline.leaves_s
            empty_s = np.append(math.inf, self._context.world.flights.empty_s)
            leaves_s[orders.devices] = np.minimum(leaves_s[orders.devices], empty_s[orders.station])
        if self._reported[orders.devices].any():
            orders = orders.only(~self._reported[orders.devices])
        devices = orders.devices
        self._cpu_hz[devices], self._steps[devices] = orders.cpu_hz, orders.local_steps
        self.reports["processed"][devices] = self._workload.samples(self.payload, devices, orders.local_steps)
        self.reports["bits"][devices] = self._workload.bits[self.payload]

    def scales(self, devices: IntArray) -> FloatArray:
        """For a policy: have `devices` do their work, and give the root mean square of each payload.

        Those that will drop out report too, as no policy may foresee that.
        """
        with paused():
            self._ask(devices)
        self._awaited[devices] = True
        return self._scales(np.arange(len(self.reports)))

    def uploads(self, orders: Orders) -> Uploads:
        """What the link is to carry. Devices report first if the link's plan depends on what they will report."""
        link, devices = self._context.link, orders.devices
        if link.reads_scales or not (self._workload.is_certain or self._needs_no_reports(orders)):
            self._ask(devices[~self._silent(devices)])
        timeline = self._timeline
        work = self._work(devices)
        ordered = new_transfers(
            devices,
            station=orders.station,
            power_w=orders.power_w,
            bandwidth_hz=orders.bandwidth_hz,
            status=work.status,
            slot=self.first_slot,
        )
        if orders.block is not None:
            ordered["block"] = orders.block
        if timeline.devices_may_stop:
            ordered["end_s"] = np.where(work.status >= Status.OUT_OF_REACH, work.stops_s, -math.inf)
        return Uploads(
            self._context.air,
            timeline.round,
            self._workload.values,
            float(timeline.ready_s[devices].min()),
            timeline.cut_off_s,
            ordered,
            work.done_s,
            timeline.leaves_s[devices],
            work.left_j,
            self.reports["bits"][devices],
            self._scales(devices) if link.reads_scales else np.ones(len(devices)),
            self._weights(orders),
            self._reported_s(),
            payload=self.payload,
            log=timeline.logged,
        )

    def prepare(self, orders: Orders) -> Uploads:
        """For a buffered round, in which the payloads are fetched later."""
        self._reported[orders.devices] = False
        self.assign(orders)
        return self.uploads(orders)

    def plan(self, uploads: Uploads) -> Array:
        return plan(self._context.link, uploads, self._timeline.devices_may_stop)

    def collect(self, orders: Orders, allocate: SlotAllocator) -> Iterator[Update]:
        """The updates that arrive, in device order. The phase is complete only once all have been read."""
        context, timeline, devices = self._context, self._timeline, orders.devices
        self.assign(orders)
        awake = ~self._silent(devices)
        self._works[devices] |= awake
        if self._workload.learns_sizes:
            self._ask(devices[awake])
        if early := self._needs_no_reports(orders):  # then the hosts work while the link plans
            rows = np.flatnonzero(awake)
            fetched = self._fetch(devices[rows], station=orders.station[rows], power_w=orders.power_w[rows])
            transfers = self.plan(self.uploads(orders))
            weights = self._weights(orders)
        else:
            transfers, weights = self._plan_together(orders, allocate)
            rows = np.flatnonzero(transfers["status"] == Status.DELIVERED)
        reception = Reception(context, self._workload, self.payload, timeline.round, transfers, weights)
        if not early:
            fetched = reception.fetch(rows, **self._grant_columns(transfers["device"][rows]))

        def see(own: IntArray, reports: Array) -> None:
            if self._note(reports) and early:
                transfers[own] = self.plan(self.uploads(orders.only(own)))

        yield from reception.updates(rows, fetched, see)
        if early and context.scenario.uses_relay:  # an ideal backhaul only counts what it carries
            context.backhaul.forward(transfers, timeline.round, self._workload.values)
        timeline.logged.update(reception.decoder.measured)
        self.contributors = reception.contributors
        timeline.transfers[self.payload] = transfers

    def _plan_together(self, orders: Orders, allocate: SlotAllocator) -> tuple[Array, FloatArray]:
        """The transfers up to their arrival at the AP, and the weight of each one's device."""
        context = self._context
        timeline = self._timeline
        devices = orders.devices
        slots = None
        if Feature.COPIES in context.link.gives:
            slots, weight = allocate(self, orders)
            orders = replace(orders, weight=weight)
            has_slot = np.bincount(slots[slots != NONE], minlength=len(self._works)) > 0
            self._works[devices] &= (self._reported | has_slot)[devices]
        uploads = replace(self.uploads(orders), slots=slots)
        relay = context.scenario.relay
        values = self._workload.values
        if not context.scenario.relays_aggregate:
            transfers = self.plan(uploads)
            if context.scenario.uses_relay:
                context.backhaul.forward(transfers, timeline.round, values)
        elif context.scenario.edge_rounds > 1:  # the loop sends the UAVs' models on when it is time
            transfers = self.plan(uploads)
            relay_delay_s = (transfers["station"] > 0) * relay.delay_s
            transfers["delay_s"] = np.maximum(transfers["delay_s"] - relay_delay_s, 0)
        else:
            transfers = self.plan(uploads)
            context.backhaul.send_means(transfers, timeline.round, values, timeline.cut_off_s)
        if context.backhaul.takes_time and timeline.cut_off_s < math.inf:
            cut_off(transfers, timeline.cut_off_s)
        self._keep_first(transfers, orders.keep)
        context.backhaul.give_up(timeline.cut_off_s)
        return transfers, uploads.weight[devices.searchsorted(transfers["device"])]

    def computing(self, devices: IntArray) -> Array:
        """What these devices compute before they are done or are stopped, as rows for the meter."""
        work = self._work(devices)
        timeline = self._timeline
        time_s = np.maximum(np.minimum(work.stops_s, timeline.cut_off_s) - timeline.ready_s[devices], 0)
        has_worked = (work.status != Status.DROPOUT) | self._reported[devices]
        samples = self.reports["processed"][devices] * has_worked
        computing = np.zeros(len(devices), COMPUTING)
        computing["device"] = devices
        computing["cpu_hz"] = self._cpu_hz[devices]
        computing["samples"] = samples = np.minimum(samples, time_s / work.seconds_per_sample)
        computing["seconds"] = samples * work.seconds_per_sample
        return computing

    def close(self) -> None:
        """Put the phase on the timeline and wait for its end. Devices whose update was not used undo their work."""
        context, timeline, contributors = self._context, self._timeline, self.contributors
        timeline.computing.append(self.computing(np.flatnonzero(self._works | self._reported)))
        if (reported_s := self._reported_s()).size:
            context.events.wait_until(float(reported_s[reported_s <= timeline.cut_off_s].max(initial=0)))
        if (transfers := timeline.transfers.get(self.payload)) is not None:
            context.events.push(np.minimum(ends_s(transfers), timeline.cut_off_s), transfers["device"])
            context.events.pop()
            own_s = transfers["start_s"] + transfers["airtime_s"]
            timeline.ready_s[transfers["device"]] = (
                own_s if context.link.independent else context.events.now_s
            )
        timeline.loss[contributors] = self.reports["loss"][contributors]
        timeline.loss_rms[contributors] = self.reports["loss_rms"][contributors]
        if self.payload == "update" and np.count_nonzero(self._reported) > len(contributors):
            context.exchange.tell_unheard(np.setdiff1d(np.flatnonzero(self._reported), contributors))

    def _needs_no_reports(self, orders: Orders) -> bool:
        """Whether each upload can be timed by itself once it has come."""
        link, scenario = self._context.link, self._context.scenario
        is_alone = not (orders.keep or scenario.buffer or self._context.backhaul.takes_time)
        return link.independent and Feature.BITS in link.gives and not scenario.relays_aggregate and is_alone

    def _reported_s(self) -> FloatArray:
        """When the reports came that a policy has waited for."""
        if not self._awaited.any():
            return np.zeros(0)
        work = self._work(np.flatnonzero(self._awaited))
        return work.done_s.compress(work.status == Status.DELIVERED)

    def _weights(self, orders: Orders) -> FloatArray:
        weights = self._context.samples[orders.devices] if orders.weight is None else orders.weight
        return np.asarray(weights, float)

    def _silent(self, devices: IntArray) -> BoolArray:
        return faults.drop_out(self._context.scenario, devices, self._timeline.round)

    def _scales(self, devices: IntArray) -> FloatArray:
        """The root mean square of each payload, or 0 where a device reported one that is not finite."""
        scales = self.reports["scale"][devices]
        return np.where(np.isfinite(scales), np.abs(scales), 0.0)

    def _work(self, devices: IntArray) -> _Work:
        scenario, world, timeline = self._context.scenario, self._context.world, self._timeline
        cpu_hz = self._cpu_hz[devices]
        samples = self.reports["processed"][devices]
        began_s = timeline.ready_s[devices]
        slowdown = faults.slowdown(scenario, devices, timeline.round)
        per_sample_s = world.fleet.cycles_per_sample[devices] / cpu_hz * slowdown
        done_s = began_s + samples * per_sample_s
        stops_s = timeline.leaves_s[devices]
        status = self._silent(devices) * int(Status.DROPOUT)
        left_j = world.batteries.devices_j[devices]
        if timeline.devices_may_stop:
            if timeline.transfers:
                costs = timeline.costs(world)
                left_j = left_j - (costs.compute_j + costs.radio_j)[devices]
            per_sample_j = computing_j(world.fleet, devices, np.ones(len(devices)), cpu_hz)
            empty_s = began_s + np.maximum(left_j, 0) / per_sample_j * per_sample_s
            cause = np.where(empty_s < stops_s, Status.EMPTY, Status.OUT_OF_REACH)
            stops_s = np.minimum(stops_s, empty_s)
            left_j = np.maximum(left_j - samples * per_sample_j, 0)
            stopped = (stops_s <= np.minimum(done_s, timeline.cut_off_s)) & (status == Status.DELIVERED)
            status = np.where(stopped, cause, status)
        return _Work(per_sample_s, done_s, stops_s, status, left_j)

    def _keep_first(self, transfers: Array, count: int | None) -> None:
        """Close the round when `count` devices have delivered."""
        if count is None or self.payload != "update":
            return
        events = self._context.events
        delivered = transfers[transfers["status"] == Status.DELIVERED]
        last_of_each = delivered[np.append(np.diff(delivered["device"]) != 0, True)[: len(delivered)]]
        if len(last_of_each) >= count:
            events.push(ends_s(last_of_each), last_of_each["device"])
            events.pop(count)
            self._timeline.cut_off_s = events.now_s
            events.clear()
            cut_off(transfers, events.now_s)

    def _ask(self, devices: IntArray) -> None:
        """Have `devices` do their work and report on it. They keep the payload until it is fetched."""
        for batch in self._fetch(devices[~self._reported[devices]], side_only=True, more=True):
            self._note(batch.reports)
            self._timeline.reported += batch.reports["device"].tolist()

    def _fetch(self, devices: IntArray, **columns: object) -> Iterator[Fetched]:
        values = 0 if columns.get("side_only") else self._workload.values
        return self._context.exchange.fetch(
            new_grants(devices, values=values, **self._grant_columns(devices), **columns)
        )

    def _grant_columns(self, devices: IntArray) -> dict[str, Any]:
        own = {name: values[devices] for name, values in self._timeline.grant_columns.items()}
        return own | {"round": self._timeline.round, "steps": self._steps[devices]}

    def _note(self, reports: Array) -> bool:
        """Keep the reports, and say whether any gives another amount of work or of bits than was expected."""
        devices = reports["device"]
        expected = self.reports.take(devices)
        reports["bits"] = np.where(reports["bits"] > 0, reports["bits"], expected["bits"])
        self.reports[devices] = reports
        self._reported[devices] = True
        if self._workload.learns_sizes:
            self._context.samples[devices] = reports["processed"]
        return bool(
            ((reports["processed"] != expected["processed"]) | (reports["bits"] != expected["bits"])).any()
        )
