"""The devices of one host in the federated loop: local work, and the payloads that come of it."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.datasets.samples import Samples
from airloom_core.learning import attributes, stacked
from airloom_core.learning.algorithms.fedavg import FedAvg, LocalRound
from airloom_core.learning.catalogue import (
    Shape,
    build_algorithm,
    build_compressor,
    build_model,
    work_is_known,
)
from airloom_core.learning.local_work import local_work
from airloom_core.learning.metered_model import meter
from airloom_core.learning.metering import counting
from airloom_core.learning.model import LocalWork, Model, ordered_samples
from airloom_core.learning.objective import loss_and_gradient, sample_losses
from airloom_core.learning.privacy import privatise, public_scale
from airloom_core.links.catalogue import KEY, build_link
from airloom_core.needs import Feature
from airloom_core.randomness import Purpose, generator
from airloom_core.rows import WAVE_KEYS, Grant, Report
from airloom_core.scenario.schema import Scenario
from airloom_core.user_calls import calling, is_built_in
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.states import DeviceStates
from airloom_core.wire.tensors import read_arrays
from device_node.broadcast import Broadcast
from device_node.garbage import corrupt
from device_node.groups import TrainingGroups
from device_node.undo import UndoLog

_RESIDUAL = "compression residual"


@dataclass(slots=True)
class _Result:
    payload: list[Array]
    report: Report


class Trainer:
    def __init__(self, scenario: Scenario, shape: Shape, shards: dict[int, Samples]) -> None:
        self._scenario, self._shards = scenario, shards
        self._model = build_model(scenario, shape)
        self._algorithm = build_algorithm(scenario)
        self._compressor = build_compressor(scenario)
        self._work_is_known = work_is_known(self._model, self._algorithm)
        if not self._work_is_known:
            meter(self._model)
        self._garbage_devices = frozenset(scenario.faults.garbage_devices)
        self._link = build_link(scenario)
        self._sends_bits = Feature.BITS in self._link.gives
        self._privacy = scenario.privacy if scenario.privacy.clip else None
        self.states: DeviceStates = {}
        self._round = 0
        self._states_before = UndoLog()
        self._gradients: dict[int, Float32Array] = {}
        self._results: dict[int, _Result] = {}
        self._groups: TrainingGroups | None = None

    @property
    def model(self) -> Model:
        return self._model

    def use_gpu(self, host: str) -> None:
        from airloom_core.learning.pytorch import together
        from airloom_core.learning.pytorch.model import TorchModel
        from device_node import gpu

        assert isinstance(self._model, TorchModel)
        self._model.move_to(gpu.gpu_of(host))
        self.train_in_groups(together)

    def train_in_groups(self, method: ModuleType = stacked) -> None:
        """Devices that only take plain steps may then be trained together, by `method`."""
        if type(self._algorithm).train is FedAvg.train and self._work_is_known:
            self._groups = TrainingGroups(method, self._model, self._shards, self._work_of)

    def expect(self, grants: list[Grant]) -> None:
        """See a message's grants before they are answered."""
        if self._groups:
            training = self._scenario.training
            due = (g for g in grants if g.device not in self._results and g.downlink_snr == math.inf)
            self._groups.plan(
                due, self._broadcast.values, training.batch_size, training.local_epochs is not None
            )

    def _work_of(self, grant: Grant) -> LocalWork:
        rng = generator(self._scenario.seed, Purpose.TRAINING, grant.device, grant.round)
        return local_work(self._scenario, grant.steps, grant.round % WAVE_KEYS, rng)

    def begin(self, task: pb.Task) -> None:
        self._kind, self._reports_loss = task.kind, task.report_loss
        self._extras = attributes.receive(self._algorithm, read_arrays(task.extras))
        if task.HasField("weights"):
            self._broadcast = Broadcast(task, self._scenario.seed, self._model.buffers)
            self._gradients = {}
        self._results = {}
        if task.round != self._round:
            self._round = task.round
            self._states_before.clear()

    def take_back(self, device: int) -> None:
        """Undo what this round's updates did to the device's memory."""
        if device in self._states_before:
            self.states[device] = self._states_before.pop(device)

    def answer(self, grant: Grant) -> tuple[Report, list[Array]]:
        """A device does a task's work once, however many grants it gets for it."""
        self._key = grant.round  # keys the random draws; in buffered rounds it is the job's key
        if result := self._results.pop(grant.device, None):
            result.report = Report(grant.ticket, *result.report[1:])
        else:
            result = self._work(grant)
        if grant.more:
            self._results[grant.device] = result
        return result.report, [] if grant.side_only else result.payload

    def _work(self, grant: Grant) -> _Result:
        device, loss, loss_rms = grant.device, math.nan, math.nan
        self._weights = self._broadcast.received(grant)
        if self._kind == pb.Task.GRADIENT:
            loss, values = self._gradient(device)
            processed = len(self._shards[device])
        else:
            values, processed = self._update(grant)
        if self._reports_loss and not self._privacy:
            with self._calling("model.kind", self._model, device, block=2):
                loss, loss_rms = sample_losses(self._model, self._weights, self._shards[device])
        flat = values.ravel()
        scale = math.sqrt(float(flat @ flat) / max(1, flat.size))
        if self._privacy and self._link.counts_noise:  # the side channel has no noise to hide a scale in
            scale = public_scale(self._privacy, self._weights.size)
        payload = self._encode(device, values, scale)
        bits = 8 * sum(array.nbytes for array in payload)
        return _Result(payload, Report(grant.ticket, device, scale, processed, loss, loss_rms, bits=bits))

    def _encode(self, device: int, values: Float32Array, scale: float) -> list[Array]:
        if not self._sends_bits:
            with self._calling(KEY, self._link, device):
                return [np.asarray(self._link.encode(values, scale), np.float32)]
        is_well_formed = math.isfinite(scale) and values.shape == self._weights.shape
        if self._compressor and self._kind == pb.Task.UPDATE and is_well_formed:
            return self._compress(device, values)
        return [values]

    def _gradient(self, device: int) -> tuple[float, Float32Array]:
        shard = self._shards[device]
        with self._calling("model.kind", self._model, device, block=1):
            loss, gradient = loss_and_gradient(self._model, self._weights, shard, self._scenario.training.l2)
        self._gradients[device] = gradient
        return loss, gradient

    def _update(self, grant: Grant) -> tuple[Float32Array, int]:
        scenario, device = self._scenario, grant.device
        before = self.states.get(device, {})
        if device not in self._states_before:
            self._states_before.keep(device, before)
        self.states[device] = {name: np.array(array) for name, array in before.items()}
        together = self._groups and self._groups.trained(grant, self._weights)
        update, processed = together or self._train(device, self._work_of(grant))
        if update.shape == self._weights.shape:  # the AP rejects any other
            update = update - self._weights
            if self._privacy:
                rng = generator(scenario.seed, Purpose.PRIVACY, device, self._key)
                update = privatise(update, self._privacy, rng)
        if device in self._garbage_devices:
            rng = generator(scenario.seed, Purpose.GARBAGE, device, self._key)
            update = corrupt(update, scenario.faults.garbage, rng)
        return update, processed

    def _train(self, device: int, work: LocalWork) -> tuple[Float32Array, int]:
        """The device's new weights, and the samples that it has processed for them."""
        shard, state, gradient = self._shards[device], self.states[device], self._gradients.pop(device, None)
        local = LocalRound(
            device, self._model, shard, self._weights.copy(), work, self._extras, state, gradient
        )
        steps = work.steps - self._algorithm.exchanges_gradients
        own_algorithm = not is_built_in(self._algorithm)
        key = "training.algorithm" if own_algorithm else "model.kind"
        target = self._algorithm if own_algorithm else self._model
        with self._calling(key, target, device), counting() as tally:
            weights = np.asarray(self._algorithm.train(local), np.float32)
            counted = not (self._work_is_known or self._privacy)  # a count could reveal private data
            if counted and (tally.stepped or np.array_equal(weights, self._weights)):
                return weights, math.ceil(tally.samples)
            ordered = ordered_samples(self._model, len(shard), steps, work.batch_size, work.by_epochs)
        # Airloom's own code does what was ordered. So, as far as can be told, did code that showed no steps.
        return weights, max(int(ordered), math.ceil(tally.samples)) if counted else int(ordered)

    def _calling(self, key: str, target: object, device: int, block: int = 0) -> AbstractContextManager[None]:
        return calling(key, target, self._scenario.seed, round=self._key, device=device, block=block)

    def _compress(self, device: int, update: Float32Array) -> list[Array]:
        assert self._compressor
        state = self.states[device]
        feedback = self._scenario.compression.error_feedback
        if _RESIDUAL in state:
            update = update + state[_RESIDUAL]
        rng = generator(self._scenario.seed, Purpose.COMPRESSION, device, self._key)
        with self._calling("compression.method", self._compressor, device):
            arrays = [np.asarray(array) for array in self._compressor.compress(update.copy(), rng)]
        if self._compressor.error_feedback if feedback is None else feedback:
            state[_RESIDUAL] = np.asarray(update - self._compressor.expand(arrays, len(update)), np.float32)
        return arrays
