"""The devices of one host in the federated loop: local work, and the payloads that come of it."""

import math
from dataclasses import dataclass

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.datasets.samples import Samples
from airloom_core.learning.algorithms.fedavg import LocalRound
from airloom_core.learning.catalogue import Shape, build_algorithm, build_compressor, build_model
from airloom_core.learning.model import LocalWork
from airloom_core.learning.objective import loss_and_gradient
from airloom_core.randomness import Purpose, generator
from airloom_core.scenario.schema import Scenario
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.states import DeviceStates
from airloom_core.wire.tensors import read_arrays, read_tensor
from device_node.garbage import spoil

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
        self._garbage_devices = frozenset(scenario.faults.garbage_devices)
        self._analog = scenario.channel.uplink in ("analog", "aircomp")
        self.states: DeviceStates = {}
        self._states_before: DeviceStates = {}
        self._gradients: dict[int, Float32Array] = {}
        self._results: dict[int, _Result] = {}

    def begin(self, task: pb.Task) -> None:
        self._kind, self._round, self._steps = task.kind, task.round, task.steps
        self._extras = read_arrays(task.extras)
        if task.HasField("weights"):
            self._weights = read_tensor(task.weights)
            self._gradients = {}
        self._results, self._states_before = {}, {}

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
        loss, gradient = loss_and_gradient(self._model, self._weights, shard, self._scenario.training.l2)
        self._gradients[device] = gradient
        return _Result(gradient, pb.Side(loss=loss, processed=len(shard)))

    def _update(self, device: int) -> _Result:
        scenario, training, shard = self._scenario, self._scenario.training, self._shards[device]
        rng = generator(scenario.seed, Purpose.TRAINING, device, self._round)
        work = LocalWork(self._steps, training.batch_size, training.learning_rate, rng, training.l2)
        self._states_before[device] = before = self.states.get(device, {})
        self.states[device] = state = {name: np.array(array) for name, array in before.items()}
        gradient = self._gradients.pop(device, None)
        local = LocalRound(
            device, self._model, shard, self._weights.copy(), work, self._extras, state, gradient
        )
        update = np.asarray(self._algorithm.train(local), np.float32)
        if update.shape == self._weights.shape:  # the AP rejects any other
            update = update - self._weights
        if device in self._garbage_devices:
            update = spoil(
                update,
                scenario.faults.garbage,
                generator(scenario.seed, Purpose.GARBAGE, device, self._round),
            )
        steps = self._steps - self._algorithm.exchanges_gradients
        processed = self._model.samples_processed(len(shard), steps, training.batch_size)
        return _Result(update, pb.Side(processed=int(processed)))

    def _compress(self, device: int, update: Float32Array) -> list[Array]:
        assert self._compressor
        state, feedback = self.states[device], self._scenario.compression.error_feedback
        if _RESIDUAL in state:
            update = update + state[_RESIDUAL]
        rng = generator(self._scenario.seed, Purpose.COMPRESSION, device, self._round)
        arrays = [np.asarray(array) for array in self._compressor.compress(update.copy(), rng)]
        if self._compressor.error_feedback if feedback is None else feedback:
            state[_RESIDUAL] = np.asarray(update - self._compressor.expand(arrays, len(update)), np.float32)
        return arrays
