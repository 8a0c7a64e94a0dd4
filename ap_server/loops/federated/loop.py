"""The federated loop: schedule, broadcast, collect, aggregate, step."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray
from airloom_core.errors import BadInput, RunFailed
from airloom_core.formats.records import RoundRow, Transmission
from airloom_core.learning.algorithms.fedavg import GlobalRound
from airloom_core.learning.attributes import for_devices
from airloom_core.learning.catalogue import build_algorithm, initial_weights
from airloom_core.randomness import Purpose, generator
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.tensors import write_arrays
from ap_server.control.aggregation.mean import Update
from ap_server.control.policies import build_aggregator, build_scheduler
from ap_server.control.scheduling.candidates import Candidates
from ap_server.control.twin.control import TwinControl
from ap_server.loops.federated.aircomp import AircompUplink
from ap_server.loops.federated.analog import AnalogUplink
from ap_server.loops.federated.control import Control
from ap_server.loops.federated.digital import DigitalUplink
from ap_server.loops.federated.gradients import gather
from ap_server.loops.federated.round import Phase, Round
from ap_server.loops.federated.uplink import Uplink
from ap_server.loops.loop import Loop, Setting, diverged
from ap_server.loops.radio import Radio

_UPLINKS: dict[str, type[Uplink]] = {
    "analog": AnalogUplink,
    "digital": DigitalUplink,
    "ideal": DigitalUplink,
    "aircomp": AircompUplink,
}
_MOST_REJECTED_ROUNDS = 3


@dataclass
class _Memory:
    weights: Float32Array
    rounds_all_rejected: int = 0
    rounds_without_update: int = 0


class FederatedLoop(Loop):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        scenario = self.scenario
        self._memory = _Memory(initial_weights(self.model, scenario.seed))
        self._radio = Radio(scenario, setting.world)
        self._uplink = _UPLINKS[scenario.channel.uplink](setting, self._radio)
        self._algorithm = build_algorithm(scenario)
        self._scheduler = build_scheduler(scenario)
        self._aggregator = build_aggregator(scenario)
        self._control = (
            TwinControl(setting, self.model, self.weights)
            if scenario.is_twin
            else Control(scenario.training.rounds)
        )
        self._updates: Phase | None = None

    @property
    def weights(self) -> Float32Array:
        return self._memory.weights

    def parts(self) -> Mapping[str, object]:
        return {
            "loop": self._memory,
            **self._control.parts(),
            "training.algorithm": self._algorithm,
            "scheduling.policy": self._scheduler,
            "allocation.policy": self._uplink.policy,
            "allocation.served": self._uplink.served,
            "aggregation.rule": self._aggregator,
        }

    def fraction_done(self, last: RoundRow) -> float:
        return self._control.fraction_done(last)

    def finish(self, last: RoundRow) -> dict[str, Any]:
        summary = self._control.summary(last)
        notes = [*summary.get("notes", []), *self._uplink.notes()]
        if idle := self._memory.rounds_without_update:
            notes.append(
                f"nothing usable arrived in {idle} of {last.round} rounds; transmissions.csv says why"
            )
        return summary | {"notes": notes}

    def play_round(self, last: RoundRow) -> tuple[RoundRow, list[Transmission]]:
        number, uav_out = last.round + 1, self.uav_is_out(last.round + 1)
        paths = self._radio.paths(last.virtual_time_s, uav_out=uav_out)
        round = Round(self.scenario, number, last.virtual_time_s, paths, uav_out)
        row = RoundRow(number, status="no_update", uav_out=int(uav_out))
        self._updates = None
        self._control.admit(round, self.weights)
        if round.devices.size and self.scenario.scheduling.policy != "all":
            self._schedule(round)
        if round.devices.size:
            self._uplink.share_band(round)
        self._control.plan(round)
        row.local_steps, row.scheduled = round.steps, len(round.devices)
        row.relayed = int(paths.via_uav[round.devices].sum())

        extras = self._exchange_gradients(round, row) if self._algorithm.exchanges_gradients else {}
        if round.devices.size and row.status != "stopped":
            self._exchange_updates(round, row, self._updates or self._order_updates(round, extras))
        self._close(round, row, last)
        return row, round.transmissions

    def _schedule(self, round: Round) -> None:
        def update_norms() -> FloatArray:
            if self._algorithm.exchanges_gradients:
                raise BadInput("scheduling.policy: update norms are not known before gradients are exchanged")
            if self.scenario.is_twin:
                raise BadInput(
                    "scheduling.policy: update norms are not known before a twin's round is planned"
                )
            self._updates = self._updates or self._order_updates(round, {})
            return self._uplink.scales(round.devices, self._updates) * math.sqrt(self.weights.size)

        everyone, paths = np.arange(self.scenario.devices.count), round.paths
        fades, _ = self._radio.fading.state(
            everyone, paths.via_uav, round.number, self._uplink.first_slots(), round.start_s
        )
        candidates = Candidates(
            round.number,
            round.devices.copy(),
            min(self.scenario.scheduling.per_round or math.ceil(len(everyone) / 2), len(round.devices)),
            self.setting.samples.copy(),
            paths.mean_snr(),
            paths.mean_snr() * fades,
            update_norms,
            generator(self.scenario.seed, Purpose.SCHEDULING, 0, round.number),
        )
        chosen = np.asarray(self._scheduler(candidates))
        if chosen.size and (chosen.dtype.kind not in "iu" or not np.isin(chosen, round.devices).all()):
            raise RunFailed(
                f"scheduling.policy must return numbers out of candidates.devices, but gave {chosen}"
            )
        round.devices = np.unique(chosen).astype(np.int64)

    def _exchange_gradients(self, round: Round, row: RoundRow) -> dict[str, Array]:
        """Collect ∇F, and leave in the round the devices that were heard."""
        if not round.devices.size:
            return {}
        self.setting.exchange.begin(pb.Task(kind=pb.Task.GRADIENT, round=round.number), self.weights)
        phase, began_s = Phase("gradient", self.weights.size, self.setting.samples), round.ready_s.copy()
        gradients = gather(self._uplink.collect(round, phase), phase, self.setting.samples)
        round.meter_computing(phase, began_s)
        round.devices = np.array(phase.heard, np.int64)
        if gradients is None:
            return {}
        row.train_loss, row.dissimilarity = gradients.loss, gradients.dissimilarity
        if self._control.is_satisfied(round, gradients):
            row.status = "stopped"
        return {"gradient": gradients.gradient}

    def _order_updates(self, round: Round, extras: dict[str, Array]) -> Phase:
        task = pb.Task(kind=pb.Task.UPDATE, round=round.number, steps=round.steps)
        write_arrays(task.extras, for_devices(self._algorithm) | extras)
        self.setting.exchange.begin(task, None if extras else self.weights)
        steps = round.steps - self._algorithm.exchanges_gradients
        work = self.model.samples_processed(self.setting.samples, steps, self.scenario.training.batch_size)
        return Phase("update", self.weights.size, work)

    def _exchange_updates(self, round: Round, row: RoundRow, phase: Phase) -> None:
        self._updates, began_s = phase, round.ready_s.copy()
        update = self._aggregate(self._uplink.collect(round, phase))
        round.meter_computing(phase, began_s)
        round.devices = np.array(phase.heard, np.int64)
        if update is None:
            return
        samples = self.setting.samples
        share_heard = float(samples[phase.heard].sum() / samples.sum())
        weights = self._algorithm.step(GlobalRound(self.weights.copy(), update, round.steps, share_heard))
        weights = self._as_model("training.algorithm", weights)
        if buffers := self.model.buffers:  # statistics are averaged, whatever the AP's optimiser
            weights = np.concatenate([weights[:-buffers], self.weights[-buffers:] + update[-buffers:]])
        if not np.isfinite(weights).all():
            raise diverged(round.number, "its weights are not finite")
        self._memory.weights, row.status, row.delivered = weights, "updated", len(phase.heard)

    def _aggregate(self, updates: Iterator[Update]) -> Float32Array | None:
        first = next(updates, None)
        if first is None:
            return None
        update = self._as_model("aggregation.rule", self._aggregator(chain([first], updates)))
        for _ in updates:  # a rule may stop early, but every upload is metered
            pass
        return update

    def _as_model(self, key: str, values: Any) -> Float32Array:
        if np.shape(values) != self.weights.shape:
            raise RunFailed(
                f"{key} returned shape {np.shape(values)}, but the weights have {self.weights.shape}"
            )
        return np.asarray(values, np.float32)

    def _close(self, round: Round, row: RoundRow, last: RoundRow) -> None:
        memory = self._memory
        if phase := self._updates:
            self.setting.exchange.tell_unheard(sorted(phase.processed.keys() - set(phase.heard)))
        if not round.blocks or (round.end_s == round.start_s and row.status == "no_update"):
            round.end_s = round.start_s + round.idle_s
        row.rejected, row.blocks_used = len(round.rejected), last.blocks_used + round.blocks
        row.compute_energy_j = last.compute_energy_j + float(round.compute_j.sum())
        row.radio_energy_j = last.radio_energy_j + float(round.radio_j.sum())
        row.virtual_time_s = round.end_s
        self._control.settle(round, row, self.weights)

        over = self.fraction_done(row) == 1
        if row.status == "no_update":
            memory.rounds_without_update += 1
            memory.rounds_all_rejected += bool(round.rejected - set(self.scenario.faults.garbage_devices))
        else:
            memory.rounds_all_rejected = 0
        if memory.rounds_all_rejected >= (1 if over else _MOST_REJECTED_ROUNDS):
            raise diverged(round.number, "every update is rejected, as not finite or of the wrong shape")
        every = self.scenario.training.eval_every
        if over or every is None or (every and round.number % every == 0):
            self.evaluate(row)
