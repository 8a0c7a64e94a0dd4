"""Algorithm 1 of Liu et al.: judge a sample, have it sent again until it is good enough, update the model."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from airloom_core.arrays import Float32Array, FloatArray, IntArray
from airloom_core.channel.analog import Combiner
from airloom_core.errors import RunFailed
from airloom_core.formats.records import RoundRow, Row
from airloom_core.learning.catalogue import Shape
from airloom_core.learning.svm.model import Svm
from airloom_core.user_calls import calling
from ap_server.control.controller import nobody_in_reach
from ap_server.control.policies import build_sample_policy
from ap_server.engine.context import IDLE_S, Context
from ap_server.importance.samples import Received
from ap_server.importance.turns import Opening
from ap_server.loops.centralized.broadcasts import Broadcasts
from ap_server.loops.centralized.budgets import Budgets
from ap_server.loops.centralized.descent import DescentLearner
from ap_server.loops.centralized.foresight import can_foresee, certain_blocks, next_in_turn
from ap_server.loops.centralized.gallery import Gallery
from ap_server.loops.centralized.radio import Copy, SampleRadio, Wanted
from ap_server.loops.centralized.svm_learner import SvmLearner
from ap_server.loops.loop import Loop

_KEY = "allocation.policy"
_DEFAULT_BLOCKS = 4000
_DEFAULT_EVAL_EVERY = 250
_MOST_BLOCKS_AHEAD = 64
_MOST_IDLE_ROUNDS = 100_000


@dataclass
class _Memory:
    unsent: IntArray
    """(devices, classes)."""
    last_device: int = -1
    unchanged_for: int = 0
    idle_for: int = 0
    last_recorded: int = 0
    gallery: Gallery = field(default_factory=Gallery)


class CentralizedLoop(Loop):
    def __init__(self, context: Context, class_counts: IntArray) -> None:
        super().__init__(context)
        scenario = self.scenario
        shape = Shape.of(context.dataset)
        self._budget = scenario.allocation.blocks or _DEFAULT_BLOCKS
        self._policy = build_sample_policy(scenario)
        self._learner: SvmLearner | DescentLearner
        if isinstance(self.model, Svm):
            self._learner = SvmLearner(shape, scenario.model.c, scenario.allocation.receiver_processing)
        else:
            self._learner = DescentLearner(context)
        self._broadcasts = Broadcasts(context)
        self._radio = SampleRadio(context)
        self._foresees = can_foresee(context)
        self._also_at = set(scenario.allocation.also_at)
        if self._also_at:
            self._budgets = Budgets(context.records, scenario.evaluation.columns)
        self._memory = _Memory(class_counts)
        self._important: bool | None = None
        """The judgement of the round's sample."""

    @property
    def weights(self) -> Float32Array:
        return self._learner.weights.ravel()

    def parts(self) -> Mapping[str, object]:
        return {
            "loop": self._memory,
            "learner": self._learner,
            "broadcasts": self._broadcasts.sent,
            "allocation.policy": self._policy,
        }

    def start(self) -> None:
        self._left = self._memory.unsent.sum(axis=1)
        self._broadcasts.announce()

    def fraction_done(self, last: RoundRow) -> float:
        converged = self._memory.unchanged_for >= (self.scenario.training.converged_after or math.inf)
        over = (
            converged
            or self.context.stops_early(last)
            or not self._left.any()
            or self._memory.idle_for >= _MOST_IDLE_ROUNDS
        )
        return 1.0 if over else min(1.0, last.blocks_used / self._budget)

    def finish(self, last: RoundRow) -> dict[str, Any]:
        self._memory.gallery.save(self.context.records.folder / "samples.npz")
        notes = self.battery_notes(last)
        if last.blocks_used >= self._budget or self.fraction_done(last) < 1 or self.context.stops_early(last):
            return {"notes": notes}
        if self._memory.idle_for:
            cause = "no device with samples came within reach"
        else:
            cause = "the model converged" if self._left.any() else "the devices had no samples left"
        return {
            "notes": [*notes, f"the run ended after {last.blocks_used} of {self._budget} blocks: {cause}"]
        }

    def play_round(self, last: RoundRow) -> tuple[RoundRow, list[Row]]:
        radio = self._radio
        self._before = last
        self._important = None
        row = RoundRow(
            last.round + 1,
            "no_update",
            blocks_used=last.blocks_used,
            samples_received=last.samples_received or 0,
        )
        radio.open_round(row)
        devices = np.flatnonzero(radio.available & (self._left > 0))
        row.available = len(devices)
        if devices.size:
            self._memory.idle_for = 0
            self._learn_one(row, devices)
        else:
            self._memory.idle_for += 1
            self.context.events.now_s += IDLE_S
        transmissions = radio.close_round(last, self._important)
        if self._broadcasts.charged:
            sent = self._broadcasts.sent
            row.logged = {"broadcast_blocks": sent.blocks, "broadcast_bits": sent.bits or None}
        every = self.scenario.training.eval_every
        over = self.fraction_done(row) == 1
        every = _DEFAULT_EVAL_EVERY if every is None else every
        if over and not row.blocks_used:
            raise nobody_in_reach()
        if over or (every and row.blocks_used // every > last.blocks_used // every):
            self.evaluate(row)
        self._is_spent(row)
        return row, transmissions

    def _is_spent(self, row: RoundRow) -> bool:
        """Whether the blocks have run out. Where they would have under a smaller N, that result is recorded."""
        if row.blocks_used in self._also_at and row.blocks_used > self._memory.last_recorded:
            self._radio.bring_up_to_date(self._before)
            self._memory.last_recorded = row.blocks_used
            then = replace(row)
            self.evaluate(then, ends_round=False)
            self._budgets.add(then, self.weights)
        return row.blocks_used >= self._budget

    def _learn_one(self, row: RoundRow, devices: IntArray) -> None:
        radio, learner, memory = self._radio, self._learner, self._memory
        wanted = self._choose(row, devices)
        if self._is_spent(row):
            return
        row.scheduled = 1
        row.relayed = int(radio.station[wanted.device] > 0)
        if radio.drops_out(wanted.device):
            return
        self._left[wanted.device] -= 1
        copy = self._receive(row, wanted)
        label = copy.label
        wanted = Wanted(wanted.device, copy.item)
        memory.unsent[wanted.device, label] -= 1
        if copy.values is None:
            return
        self._important = important = learner.predict(copy.values) != label
        first = sample = Received(copy.values, label, copy.snr, 1, important, learner)
        copies = Combiner(self.scenario.allocation.combining == "mrc", copy.values, copy.snr)
        while sample.snr < self._needed_snr(row, sample):
            if (
                self._is_spent(row)
                or (copy := self._receive(row, wanted, (copies, important))).values is None
            ):
                return
            copies.add(copy.values, copy.snr)
            sample = Received(copies.values, label, copies.snr, copies.copies, important, learner)
        changed = learner.add(sample.values, label, sample.snr)
        memory.unchanged_for = 0 if changed else memory.unchanged_for + 1
        self._broadcasts.note(sample.values, label)
        memory.gallery.offer(first, sample)
        row.status = "updated"
        row.delivered = 1
        row.samples_received = (row.samples_received or 0) + 1

    def _needed_snr(self, row: RoundRow, sample: Received) -> float:
        with calling(_KEY, self._policy, self.scenario.seed, round=row.round, block=sample.copies):
            return float(self._policy(sample))

    def _receive(self, row: RoundRow, wanted: Wanted, so_far: tuple[Combiner, bool] | None = None) -> Copy:
        radio = self._radio
        if self._foresees and not radio.has_granted:
            blocks = range(row.blocks_used, min(row.blocks_used + _MOST_BLOCKS_AHEAD, self._budget))
            request = (wanted.device, wanted.item)
            left = self._left * radio.available
            owners = certain_blocks(
                self.scenario.allocation, radio.snr_in, blocks, request, so_far, left, self.context.samples
            )
            radio.grant([Wanted(device, item) for device, item in owners])
        return radio.receive(wanted)

    def _choose(self, row: RoundRow, devices: IntArray) -> Wanted:
        memory = self._memory
        if not hasattr(self._policy, "choose"):
            device = memory.last_device = next_in_turn(devices, memory.last_device)
            return Wanted(device, int(self.context.samples[device] - self._left[device]))
        unsent = memory.unsent.view()
        unsent.flags.writeable = False
        with calling(_KEY, self._policy, self.scenario.seed, round=row.round):
            opening = Opening(row.round, row.blocks_used, devices, unsent, self._fades)
            device, label, broadcast = self._policy.choose(opening)
        if device not in devices or not 0 <= label < unsent.shape[1] or not unsent[device, label]:
            raise RunFailed(
                f"allocation.policy asked device {device} for class {label}, which it cannot send"
            )
        if broadcast:
            self._spend(row, self._broadcasts.send(self.weights, row.blocks_used, devices))
        if self._broadcasts.coded_blocks and not self._is_spent(row):
            self._spend(row, self._broadcasts.catch_up(device, row.blocks_used))
        return Wanted(int(device), label=int(label))

    def _fades(self, after_broadcast: bool = False) -> FloatArray:
        return self._radio.fades(ahead=self._broadcasts.coded_blocks * after_broadcast)

    def _spend(self, row: RoundRow, blocks: Iterator[None]) -> None:
        for _ in blocks:
            self._radio.pass_block()
            if self._is_spent(row):
                return
