"""The broadcasts of the model that devices choose their samples by, and the blocks that they cost."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from airloom_core.arrays import Array, Float32Array, FloatArray, IntArray
from airloom_core.learning.catalogue import Shape
from airloom_core.learning.known_model import KnownModel
from airloom_core.learning.svm.model import Svm
from airloom_core.scenario.conditions import CHARGES_BROADCASTS
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.tensors import write_arrays
from ap_server.engine.context import Context


@dataclass
class Sent:
    received: IntArray
    """How many of the messages each device has."""
    class_sums: FloatArray
    """The sums, by class, of the samples that the AP has received."""
    class_counts: IntArray
    messages: list[Array] = field(default_factory=list)
    exact: Float32Array | None = None
    """The last broadcast, where it is not coded."""
    count: int = 0
    blocks: int = 0
    bits: int = 0


class Broadcasts:
    """A block has as many channel uses as a sample has values, and every device has its own fade in each.

    `send` and `catch_up` yield before each block that they take, and change nothing of what devices know until the
    last has passed.
    """

    def __init__(self, context: Context) -> None:
        scenario = context.scenario
        shape = Shape.of(context.dataset)
        self._context = context
        self._uses = shape.features
        self.charged = bool(CHARGES_BROADCASTS.holds(scenario))
        coded = self.charged and scenario.allocation.broadcast_coding == "changes"
        self._known = KnownModel(context.model, shape, scenario.seed) if coded else None
        self.coded_blocks = scenario.allocation.broadcast_blocks * coded
        self._snr = 10 ** ((scenario.channel.downlink_snr_db or 0) / 10)
        self.sent = Sent(
            np.zeros(len(context.samples), np.int64),
            np.zeros((shape.outputs, shape.features * coded)),
            np.zeros(shape.outputs, np.int64),
        )

    def note(self, values: Float32Array, label: int) -> None:
        """The AP has learned from this sample."""
        if self._known:
            self.sent.class_sums[label] += values
            self.sent.class_counts[label] += 1

    def send(self, weights: Float32Array, first_block: int, listeners: IntArray) -> Iterator[None]:
        """A coded broadcast has a set number of blocks, and as many bits as its weakest listener can take in them."""
        sent, known = self.sent, self._known
        for _ in range(self.coded_blocks or self.charged * math.ceil(weights.size / self._uses)):
            sent.blocks += 1
            yield
        if known:
            blocks = range(first_block, first_block + self.coded_blocks)
            bits = np.sum([self._capacity_bits(listeners, block) for block in blocks], axis=0)
            message = known.message(weights, float(np.min(bits)), self._centres())
            sent.received[listeners[sent.received[listeners] == len(sent.messages)]] += 1
            sent.messages.append(message)
            sent.bits += 8 * len(message)
        else:
            sent.exact = weights.copy()
        sent.count += 1
        self.announce()

    def catch_up(self, device: int, first_block: int) -> Iterator[None]:
        """A device that was away gets the messages that it lacks, at its own rate, before it may choose."""
        sent, block = self.sent, first_block
        lacking = 8 * sum(map(len, sent.messages[sent.received[device] :]))
        left = float(lacking)
        while left > 0:
            sent.blocks += 1
            yield
            left = left - float(self._capacity_bits(np.array([device]), block)[0])
            block = block + 1
        sent.received[device] = len(sent.messages)
        sent.bits += lacking

    def announce(self) -> None:
        """Hosts get all the messages so far, as one that has been restarted remembers none."""
        task = pb.Task(kind=pb.Task.SAMPLE, round=self.sent.count)
        messages = self.sent.messages
        if self._known and messages:
            for message in messages[self._known.messages :]:
                self._known.read(message)
            ends = np.cumsum([len(message) for message in messages])
            write_arrays(task.extras, {"messages": np.concatenate(messages), "ends": ends})
        self._context.exchange.begin(task, self.sent.exact)

    def _capacity_bits(self, devices: IntArray, block: int) -> FloatArray:
        fade_power = self._context.air.fading.downlink_power(devices, 0, block)
        return np.asarray(self._uses * np.log2(1 + self._snr * fade_power))

    def _centres(self) -> FloatArray:
        """The mean sample; for each of an SVM's classifiers, the middle between its two classes."""
        means = self.sent.class_sums / np.maximum(self.sent.class_counts, 1)[:, None]
        model = self._context.model
        if isinstance(model, Svm):
            return np.asarray((means[model.voting.first] + means[model.voting.second]) / 2)
        return np.asarray(means.mean(axis=0))
