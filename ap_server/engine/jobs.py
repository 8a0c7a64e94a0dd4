"""The devices at work in buffered rounds: each from its orders until its upload has arrived or is lost."""

import math
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.links.transfers import TRANSFER, Status, ends_s
from airloom_core.rows import dtype_of
from ap_server.engine.context import Context
from ap_server.engine.endings import cut_off, mark_unsent
from ap_server.engine.meter import COMPUTING, costs_of_each
from ap_server.engine.orders import Orders
from ap_server.engine.phase import Phase
from ap_server.engine.shared_band import SharedBand, later_orders_matter
from ap_server.engine.timeline import Timeline, drain_batteries


class Job(NamedTuple):
    """The columns of an array of jobs. Beside each job stands a transfer."""

    device: int = 0
    cpu_hz: float = 0.0
    samples: float = 0.0
    seconds: float = 0.0
    """This and the three fields above are the columns of `meter.Computing`."""
    began_s: float = 0.0
    steps: int = 0
    weight: float = 0.0
    key: int = 0
    """Stands for the round in the job's random draws, as a device may work several times in one."""
    version: int = 0
    """The version of the model that the job starts from."""
    downlink_snr: float = math.inf


JOB = dtype_of(Job)


class PlannedJobs(NamedTuple):
    jobs: Array
    transfers: Array
    ends_s: FloatArray
    """NaN for an upload that the shared band has taken on."""


class Jobs:
    """Arrays have an entry for every device. The event queue has the ends that are known."""

    remembers = ("busy", "jobs", "transfers", "band")

    def __init__(self, context: Context) -> None:
        self._context = context
        self._events = context.events
        count = len(context.samples)
        self.busy = np.zeros(count, bool)
        self.jobs, self.transfers = np.zeros(count, JOB), np.zeros(count, TRANSFER)
        self.band = SharedBand(context) if later_orders_matter(context.scenario, context.link) else None

    def plan(self, phase: Phase, timeline: Timeline, orders: Orders) -> PlannedJobs:
        """Work out the jobs of `orders`, whose devices are free from their `ready_s` on the timeline."""
        devices = orders.devices
        uploads = phase.prepare(orders)
        jobs = np.zeros(len(devices), JOB)
        computing = phase.computing(devices)
        for name in COMPUTING.names or ():
            jobs[name] = computing[name]
        jobs["began_s"] = timeline.ready_s[devices]
        jobs["steps"] = orders.local_steps
        jobs["key"] = timeline.round
        jobs["downlink_snr"] = math.inf
        jobs["weight"] = 1.0 if orders.weight is None else orders.weight
        if self.band:
            transfers = uploads.transfers()
            transfers["bits"] = uploads.bits * uploads.sending
            self.band.add(uploads, transfers)
        else:
            transfers = phase.plan(uploads)
        # The AP gives up on a device that has dropped out when its computing should have been done.
        given_up_s = np.where(transfers["status"] == Status.DROPOUT, uploads.ready_s, -math.inf)
        over_s = np.fmax(ends_s(transfers), given_up_s)
        over_s = np.minimum(over_s, timeline.cut_off_s)
        return PlannedJobs(
            jobs, transfers, np.where(uploads.sending, math.nan, over_s) if self.band else over_s
        )

    def start(self, planned: PlannedJobs) -> None:
        devices = planned.jobs["device"]
        known = ~np.isnan(planned.ends_s)
        self.busy[devices] = True
        self.jobs[devices] = planned.jobs
        self.transfers[devices] = planned.transfers
        self._events.push(planned.ends_s[known], devices[known])

    def next_end_s(self, round: int, until_s: float = math.inf) -> float:
        """When the next job ends, if that is by `until_s`; otherwise a later time. Infinite if nobody is at work."""
        while self.band:
            ended = self.band.advance(self.transfers, round, min(self._events.next_s, until_s))
            if not ended.size:
                break
            self._events.push(ends_s(self.transfers.take(ended)), ended)
        return self._events.next_s

    def finish(self, count: int) -> tuple[Array, Array]:
        """Wait for the next `count` jobs to end, and give them with their transfers."""
        return self._free(self._events.pop(count))

    def abandon(self) -> tuple[Array, Array]:
        """End all jobs now, as the run is over. They are charged for what they have done."""
        devices = np.flatnonzero(self.busy)
        now_s = self._events.now_s
        self._events.clear()
        if self.band:
            self.band.abandon(self.transfers)
        own = self.transfers.take(devices)
        own["status"][own["status"] != Status.DROPOUT] = Status.DELIVERED
        cut_off(own, now_s)
        own["status"][own["status"] != Status.DROPOUT] = Status.CUT_OFF
        own["end_s"] = now_s
        mark_unsent(own, ~(own["start_s"] <= now_s))
        self.transfers[devices] = own
        return self._free(devices)

    def _free(self, devices: IntArray) -> tuple[Array, Array]:
        world = self._context.world
        jobs = self.jobs.take(devices)
        transfers = self.transfers.take(devices)
        self.busy[devices] = False
        if transfers["status"].any():  # a device stops computing when its job is over
            over_s = np.minimum(ends_s(transfers), self._events.now_s)
            seconds = np.clip(over_s - jobs["began_s"], 0, jobs["seconds"])
            share_done = seconds / np.maximum(jobs["seconds"], 1e-300)
            jobs["samples"] *= np.where(seconds < jobs["seconds"], share_done, 1)
            jobs["seconds"] = seconds
        if world.has_batteries:
            costs = costs_of_each(world.fleet, jobs, transfers)
            spent_j = np.bincount(devices, costs.compute_j + costs.radio_j, len(self.busy))
            drain_batteries(world, np.asarray(spent_j, float))
        return jobs, transfers
