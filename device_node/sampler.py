"""The devices of one host in the centralized loop: they send their samples as they are asked."""

from collections.abc import Iterator

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.datasets.samples import Samples
from airloom_core.learning.catalogue import Shape, build_model
from airloom_core.learning.known_model import KnownModel
from airloom_core.learning.ranking import Ranking
from airloom_core.randomness import Purpose, generator
from airloom_core.rows import NONE, Grant, Report
from airloom_core.scenario.schema import Scenario
from airloom_core.user_calls import calling
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.states import DeviceStates
from airloom_core.wire.tensors import read_arrays, read_tensor
from device_node.garbage import corrupt


class Sampler:
    def __init__(self, scenario: Scenario, shape: Shape, shards: dict[int, Samples]) -> None:
        self._scenario, self._shards = scenario, shards
        self._model = build_model(scenario, shape)
        self._classes = shape.outputs
        self._shape = shape
        self.states: DeviceStates = {}
        self._weights: Float32Array | None = None
        self._known: KnownModel | None = None
        self._orders: dict[tuple[int, int], Iterator[int]] = {}
        self._rankings: dict[int, Ranking] = {}

    def begin(self, task: pb.Task) -> None:
        self._weights = read_tensor(task.weights) if task.HasField("weights") else None
        if extras := read_arrays(task.extras):
            self._known = known = self._known or KnownModel(self._model, self._shape, self._scenario.seed)
            for message in np.split(extras["messages"], extras["ends"][:-1])[known.messages :]:
                known.read(message)
            self._weights = known.weights
        self._broadcast = task.round
        self._orders = {}
        self._rankings = {}

    def take_back(self, device: int) -> None:
        """A sample that was sent stays sent."""

    def answer(self, grant: Grant) -> tuple[Report, list[Array]]:
        device, faults = grant.device, self._scenario.faults
        shard = self._shards[device]
        item = grant.item
        processed = 0
        if item == NONE:
            item = self._best_unsent(device, grant.label)
            processed = self._scored(device, grant.label)
        values = shard.features(slice(item, item + 1))[0]
        if device in faults.garbage_devices:
            values = corrupt(
                values, faults.garbage, generator(self._scenario.seed, Purpose.GARBAGE, device, item)
            )
        report = Report(grant.ticket, device, 1.0, processed, label=int(shard.labels[item]), item=item)
        return report, [] if grant.side_only else [values]

    def _scored(self, device: int, label: int) -> int:
        """How many samples the device has had to score for this choice. It scores a class once for each broadcast.

        What was scored is part of its state, so that ranking again after a fault is not charged again.
        """
        if self._weights is None:
            return 0
        state = self.states[device]
        labels = self._shards[device].labels
        scored_for = state["scored_for"] = np.array(state.get("scored_for", np.full(self._classes, NONE)))
        if scored_for[label] == self._broadcast:
            return 0
        needs_gradient = (
            self._scenario.allocation.selection == "gradient" and self._broadcast not in scored_for
        )
        scored_for[label] = self._broadcast
        return int(np.count_nonzero(labels == label)) + len(labels) * needs_gradient

    def _best_unsent(self, device: int, label: int) -> int:
        state = self.states.setdefault(device, {})
        if "sent" not in state or not state["sent"].flags.writeable:
            state["sent"] = np.array(state.get("sent", np.zeros(len(self._shards[device]), bool)))
        if (device, label) not in self._orders:
            self._orders[device, label] = self._rank(device, label)
        item = next(item for item in self._orders[device, label] if not state["sent"][item])
        state["sent"][item] = True
        return item

    def _rank(self, device: int, label: int) -> Iterator[int]:
        """The samples of a class, best first: the nearest to the broadcast model's boundary, or the most useful."""
        shard = self._shards[device]
        items = np.flatnonzero(shard.labels == label)
        if self._weights is None:
            return iter(items.tolist())
        scenario = self._scenario
        if device not in self._rankings:
            self._rankings[device] = Ranking(self._model, self._weights, shard, scenario.allocation)
        with calling("model.kind", self._model, scenario.seed, round=self._broadcast, device=device):
            ranked: list[int] = self._rankings[device].best_first(items, label).tolist()
            return iter(ranked)
