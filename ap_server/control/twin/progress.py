"""Measuring how far the model is from the target. The test is the same under every controller."""

import math
from dataclasses import dataclass, field

import numpy as np

from airloom_core.arrays import Float32Array, IntArray
from airloom_core.rows import new_grants
from airloom_core.wire import airloom_pb2 as pb
from ap_server.control.twin.situation import History
from ap_server.control.twin.target import floor_of_optimum, is_provable, proved_gap, validation_gap
from ap_server.engine.context import Context
from ap_server.engine.gradients import Gradients

_LOSS_RESOLUTION = 1e-6  # a smaller relative fall is lost in float32 sums


@dataclass
class _Memory:
    steps: list[int] = field(default_factory=list)
    gaps: list[float] = field(default_factory=list)
    agreements: list[float] = field(default_factory=list)
    overruns: list[float] = field(default_factory=list)
    gap: float = math.nan
    """Of the present weights."""
    first_loss: float = math.nan
    floor: float = -math.inf
    """The highest that F* is proved to be above."""
    heard: IntArray | None = None
    loss: float = math.nan
    foretold: float = math.nan
    """Who sent the gradient of the last update, their loss, and the fall in it that the gradient foretold."""


class Progress:
    def __init__(self, context: Context) -> None:
        self._context, self._scenario = context, context.scenario
        self._provable, self.memory = is_provable(context.scenario), _Memory()
        self._weights = np.zeros(0, np.float32)
        self._gradients: Gradients | None = None

    @property
    def gap(self) -> float | None:
        return None if math.isnan(self.memory.gap) else self.memory.gap

    @property
    def met(self) -> bool:
        return self.memory.gap <= 1 + 1e-12

    @property
    def never_heard_everyone(self) -> bool:
        return self._provable and self.memory.floor == -math.inf

    def history(self) -> History:
        memory = self.memory
        return History(
            *(
                np.array(values, float)
                for values in (memory.steps, memory.gaps, memory.agreements, memory.overruns)
            )
        )

    def begin(self, round: int, weights: Float32Array) -> None:
        self._weights, self._gradients = weights, None
        if self._provable and round == 1:
            self.memory.first_loss = self._training_loss(round, weights)

    def see_gradients(self, gradients: Gradients) -> None:
        memory, self._gradients = self.memory, gradients
        same_loss = memory.heard is not None and np.array_equal(memory.heard, gradients.devices)
        if same_loss and abs(memory.foretold) > _LOSS_RESOLUTION * abs(memory.loss):
            memory.agreements[-1] = (memory.loss - gradients.loss) / abs(memory.foretold)
        if self._provable and gradients.everyone:
            floor = floor_of_optimum(gradients.loss, gradients.gradient, self._scenario.training.l2)
            memory.floor = max(memory.floor, floor)
            self._prove(gradients.loss)

    def see_update(self, weights: Float32Array, steps: int, overrun: float) -> None:
        memory = self.memory
        validated = self._scenario.twin.needs_validation
        memory.gap = validation_gap(self._context, weights) if validated else math.nan
        memory.steps.append(steps)
        memory.gaps.append(memory.gap)
        memory.agreements.append(math.nan)
        memory.overruns.append(overrun)
        if gradients := self._gradients:
            memory.heard, memory.loss = gradients.devices, gradients.loss
            memory.foretold = float(gradients.gradient.astype(float) @ (self._weights - weights))

    def conclude(self, round: int, weights: Float32Array) -> None:
        """Judge the final model, if the last update came after the last proof."""
        if self._provable and self.gap is None and not self.never_heard_everyone:
            self._prove(self._training_loss(round, weights))

    def _prove(self, loss: float) -> None:
        memory = self.memory
        memory.gap = proved_gap(loss, memory.first_loss, memory.floor, self._scenario.twin.epsilon)
        if memory.gaps:
            memory.gaps[-1] = memory.gap

    def _training_loss(self, round: int, weights: Float32Array) -> float:
        """F over every vehicle's data. Like the test score it is an evaluation: off the radio, and free."""
        exchange, samples = self._context.exchange, self._context.samples
        exchange.begin(pb.Task(kind=pb.Task.GRADIENT, round=round), weights)
        fetched = exchange.fetch(new_grants(np.arange(len(samples)), round=round, side_only=True))
        return float(
            np.average(np.concatenate([batch.reports["loss"] for batch in fetched]), weights=samples)
        )
