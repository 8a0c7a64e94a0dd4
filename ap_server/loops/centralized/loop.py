"""Algorithm 1 of Liu et al.: judge a sample, have it sent again until it is good enough, update the model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from airloom_core.arrays import Float32Array, IntArray
from airloom_core.channel.analog import Combiner
from airloom_core.errors import RunFailed
from airloom_core.formats.records import RoundRow, Transmission
from airloom_core.learning.catalogue import Shape
from airloom_core.wire import airloom_pb2 as pb
from ap_server.control.policies import build_sample_policy
from ap_server.importance.samples import Received
from ap_server.importance.turns import Opening
from ap_server.loops.centralized.budgets import Budgets
from ap_server.loops.centralized.foresight import can_foresee, certain_blocks, next_in_turn
from ap_server.loops.centralized.gallery import Gallery
from ap_server.loops.centralized.learner import Learner
from ap_server.loops.centralized.link import Copy, SampleLink
from ap_server.loops.loop import IDLE_S, Loop, Setting

_DEFAULT_BLOCKS = 4000
_DEFAULT_EVAL_EVERY = 250
_MOST_BLOCKS_AHEAD = 64
_MOST_IDLE_ROUNDS = 100_000


@dataclass
class _Memory:
    unsent: IntArray
    """(devices, classes)."""
    broadcast: Float32Array | None = None
    last_device: int = -1
    unchanged_for: int = 0
    idle_for: int = 0
    last_recorded: int = 0
    gallery: Gallery = field(default_factory=Gallery)


class CentralizedLoop(Loop):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        scenario, shape = self.scenario, Shape.of(setting.dataset)
        self._budget = scenario.allocation.blocks or _DEFAULT_BLOCKS
        self._policy = build_sample_policy(scenario)
        self._learner = Learner(shape, scenario.model.c, scenario.allocation.receiver_processing)
        self._link = SampleLink(setting)
        self._foresees = can_foresee(scenario, setting.world)
        self._also_at = set(scenario.allocation.also_at)
        if self._also_at:
            self._budgets = Budgets(setting.records)
        self._memory = _Memory(
            np.array([np.bincount(labels, minlength=shape.outputs) for labels in setting.labels])
        )

    @property
    def weights(self) -> Float32Array:
        return self._learner.weights.ravel()

    def parts(self) -> Mapping[str, object]:
        return {"loop": self._memory, "svm": self._learner, "allocation.policy": self._policy}

    def start(self) -> None:
        self._left = self._memory.unsent.sum(axis=1)
        self._announce()

    def fraction_done(self, last: RoundRow) -> float:
        converged = self._memory.unchanged_for >= (self.scenario.training.converged_after or math.inf)
        over = converged or not self._left.any() or self._memory.idle_for >= _MOST_IDLE_ROUNDS
        return 1.0 if over else min(1.0, last.blocks_used / self._budget)

    def finish(self, last: RoundRow) -> dict[str, Any]:
        self._memory.gallery.save(self.setting.records.folder / "samples.npz")
        if last.blocks_used >= self._budget or self.fraction_done(last) < 1:
            return {}
        if self._memory.idle_for:
            cause = "no device with samples came within reach"
        else:
            cause = "the model converged" if self._left.any() else "the devices had no samples left"
        return {"notes": [f"the run ended after {last.blocks_used} of {self._budget} blocks: {cause}"]}

    def play_round(self, last: RoundRow) -> tuple[RoundRow, list[Transmission]]:
        row = RoundRow(
            last.round + 1,
            status="no_update",
            uav_out=int(self.uav_is_out(last.round + 1)),
            blocks_used=last.blocks_used,
            samples_received=last.samples_received or 0,
            radio_energy_j=last.radio_energy_j,
            virtual_time_s=last.virtual_time_s,
        )
        self._link.open_round(row)
        devices = np.flatnonzero(self._link.in_reach & (self._left > 0))
        if devices.size:
            self._memory.idle_for = 0
            self._learn_one(row, devices)
        else:
            self._memory.idle_for += 1
            row.virtual_time_s += IDLE_S
        every = self.scenario.training.eval_every
        every = _DEFAULT_EVAL_EVERY if every is None else every
        if (every and row.blocks_used // every > last.blocks_used // every) or self.fraction_done(row) == 1:
            self.evaluate(row)
        self._is_spent(row)
        return row, self._link.transmissions

    def _is_spent(self, row: RoundRow) -> bool:
        """Whether the blocks have run out. Where they would have under a smaller N, that result is recorded."""
        if row.blocks_used in self._also_at and row.blocks_used > self._memory.last_recorded:
            self._memory.last_recorded, then = row.blocks_used, replace(row)
            self.evaluate(then)
            self._budgets.add(then, self.weights)
        return row.blocks_used >= self._budget

    def _learn_one(self, row: RoundRow, devices: IntArray) -> None:
        link, learner, memory = self._link, self._learner, self._memory
        grant = self._choose(row, devices)
        if self._is_spent(row):
            return
        row.scheduled, row.relayed = 1, int(link.via_uav[grant.device])
        if link.drops_out(grant.device):
            return
        label = grant.label if grant.HasField("label") else int(self.setting.labels[grant.device][grant.item])
        memory.unsent[grant.device, label] -= 1
        self._left[grant.device] -= 1
        if not (copy := self._receive(row, grant)):
            return

        important = learner.predict(copy.values) != label
        link.mark(important)
        first = sample = Received(copy.values, label, copy.snr, 1, important, learner)
        copies = Combiner(self.scenario.allocation.combining == "mrc", copy.values, copy.snr)
        while sample.snr < self._policy(sample):
            if self._is_spent(row) or not (
                copy := self._receive(row, pb.Grant(device=grant.device, item=copy.item), (copies, important))
            ):
                return
            link.mark(important)
            copies.add(copy.values, copy.snr)
            sample = Received(copies.values, label, copies.snr, copies.copies, important, learner)

        changed = learner.add(sample.values, label, sample.snr)
        memory.unchanged_for = 0 if changed else memory.unchanged_for + 1
        memory.gallery.offer(first, sample)
        row.status, row.delivered, row.samples_received = "updated", 1, (row.samples_received or 0) + 1

    def _receive(
        self, row: RoundRow, grant: pb.Grant, so_far: tuple[Combiner, bool] | None = None
    ) -> Copy | None:
        link = self._link
        if self._foresees and not link.granted:
            blocks = range(row.blocks_used, min(row.blocks_used + _MOST_BLOCKS_AHEAD, self._budget))
            request, left = (grant.device, grant.item), self._left * link.in_reach
            owners = certain_blocks(
                self.scenario.allocation, link.snr_in, blocks, request, so_far, left, self.setting.samples
            )
            link.grant(pb.Grant(device=device, item=item) for device, item in owners)
        return link.receive(grant)

    def _choose(self, row: RoundRow, devices: IntArray) -> pb.Grant:
        memory = self._memory
        if not hasattr(self._policy, "choose"):
            device = memory.last_device = next_in_turn(devices, memory.last_device)
            return pb.Grant(device=device, item=int(self.setting.samples[device] - self._left[device]))
        unsent = memory.unsent.view()
        unsent.flags.writeable = False
        device, label, broadcast = self._policy.choose(
            Opening(row.round, row.blocks_used, devices, unsent, self._link.fades)
        )
        if device not in devices or not 0 <= label < unsent.shape[1] or not unsent[device, label]:
            raise RunFailed(
                f"allocation.policy asked device {device} for class {label}, which it cannot send"
            )
        if broadcast:
            memory.broadcast = self.weights.copy()
            self._announce()
            if self.scenario.allocation.charge_broadcasts:
                for _ in range(math.ceil(self.weights.size / self.setting.dataset.features)):
                    self._link.pass_blocks(1)
                    if self._is_spent(row):
                        break
        return pb.Grant(device=device, label=label)

    def _announce(self) -> None:
        self.setting.exchange.begin(pb.Task(kind=pb.Task.SAMPLE), self._memory.broadcast)
