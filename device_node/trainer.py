"""The devices of one host in the federated loop: local work, and the payloads that come of it."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.datasets.samples import Samples
from airloom_core.learning import attributes
from airloom_core.learning.algorithms.fedavg import LocalRound
from airloom_core.learning.catalogue import (
    Shape,
    build_algorithm,
    build_compressor,
    build_model,
    work_is_known,
)
from airloom_core.learning.metered_model import meter
from airloom_core.learning.metering import counting
from airloom_core.learning.model import LocalWork
from airloom_core.learning.objective import loss_and_gradient
from airloom_core.randomness import Purpose, generator
from airloom_core.scenario.schema import Scenario
from airloom_core.user_calls import calling, is_built_in
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.states import DeviceStates
from airloom_core.wire.tensors import read_arrays, read_tensor
from device_node.garbage import corrupt
from device_node.undo import UndoLog

_RESIDUAL = "compression residual"


@dataclass(slots=True)
class _Result:
    values: Float32Array
    side: pb.Side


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
        self._analog = scenario.channel.uplink in ("analog", "aircomp")
        self.states: DeviceStates = {}
        self._states_before = UndoLog()
        self._gradients: dict[int, Float32Array] = {}
        self._results: dict[int, _Result] = {}

    def begin(self, task: pb.Task) -> None:
        self._kind, self._round, self._steps = task.kind, task.round, task.steps
        self._extras = attributes.receive(self._algorithm, read_arrays(task.extras))
        if task.HasField("weights"):
            self._weights = read_tensor(task.weights)
            self._gradients = {}
        self._results = {}
        self._states_before.clear()

    def take_back(self, device: int) -> None:
        """Undo what this round's update did to the device's memory."""
        if device in self._states_before:
            self.states[device] = self._states_before.pop(device)

    def answer(self, grant: pb.Grant) -> tuple[list[Array], pb.Side]:
        device = grant.device
        result = self._results.pop(device, None) or self._work(device)
        if grant.more:
            self._results[device] = result
        if grant.side_only:
            return [], result.side
        if self._analog:
            return [result.values * (1 / result.side.scale if result.side.scale else 0.0)], result.side
        if self._compressor and self._kind == pb.Task.UPDATE and self._is_sound(result):
            return self._compress(device, result.values), result.side
        return [result.values], result.side

    def _is_sound(self, result: _Result) -> bool:
        return math.isfinite(result.side.scale) and result.values.shape == self._weights.shape

    def _work(self, device: int) -> _Result:
        result = self._gradient(device) if self._kind == pb.Task.GRADIENT else self._update(device)
        flat = result.values.ravel()
        result.side.scale = math.sqrt(float(flat @ flat) / max(1, flat.size))
        return result

    def _gradient(self, device: int) -> _Result:
        shard = self._shards[device]
        with self._calling("model.kind", self._model, device, block=1):
            loss, gradient = loss_and_gradient(self._model, self._weights, shard, self._scenario.training.l2)
        self._gradients[device] = gradient
        return _Result(gradient, pb.Side(loss=loss, processed=len(shard)))

    def _update(self, device: int) -> _Result:
        scenario, training, shard = self._scenario, self._scenario.training, self._shards[device]
        rng = generator(scenario.seed, Purpose.TRAINING, device, self._round)
        work = LocalWork(self._steps, training.batch_size, training.learning_rate, rng, training.l2)
        before = self.states.get(device, {})
        self._states_before.keep(device, before)
        self.states[device] = state = {name: np.array(array) for name, array in before.items()}
        gradient = self._gradients.pop(device, None)
        local = LocalRound(
            device, self._model, shard, self._weights.copy(), work, self._extras, state, gradient
        )
        update, processed = self._train(local)
        if update.shape == self._weights.shape:  # the AP rejects any other
            update = update - self._weights
        if device in self._garbage_devices:
            update = corrupt(
                update,
                scenario.faults.garbage,
                generator(scenario.seed, Purpose.GARBAGE, device, self._round),
            )
        return _Result(update, pb.Side(processed=processed))

    def _train(self, local: LocalRound) -> tuple[Float32Array, int]:
        """The device's new weights, and the samples that it has processed for them."""
        steps = self._steps - self._algorithm.exchanges_gradients
        own_algorithm = not is_built_in(self._algorithm)
        key, target = (
            ("training.algorithm", self._algorithm) if own_algorithm else ("model.kind", self._model)
        )
        with self._calling(key, target, local.device), counting() as tally:
            weights = np.asarray(self._algorithm.train(local), np.float32)
            if not self._work_is_known and (tally.stepped or np.array_equal(weights, self._weights)):
                return weights, math.ceil(tally.samples)
            ordered = self._model.samples_processed(len(local.shard), steps, local.work.batch_size)
        # Airloom's own code does what was ordered. So, as far as can be told, did code that showed no steps.
        return weights, int(ordered) if self._work_is_known else max(int(ordered), math.ceil(tally.samples))

    def _calling(self, key: str, target: object, device: int, block: int = 0) -> AbstractContextManager[None]:
        return calling(key, target, self._scenario.seed, round=self._round, device=device, block=block)

    def _compress(self, device: int, update: Float32Array) -> list[Array]:
        assert self._compressor
        state, feedback = self.states[device], self._scenario.compression.error_feedback
        if _RESIDUAL in state:
            update = update + state[_RESIDUAL]
        rng = generator(self._scenario.seed, Purpose.COMPRESSION, device, self._round)
        with self._calling("compression.method", self._compressor, device):
            arrays = [np.asarray(array) for array in self._compressor.compress(update.copy(), rng)]
        if self._compressor.error_feedback if feedback is None else feedback:
            state[_RESIDUAL] = np.asarray(update - self._compressor.expand(arrays, len(update)), np.float32)
        return arrays
