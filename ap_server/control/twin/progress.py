"""Measuring how far the model is from the target. The test is the same under every controller."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from airloom_core.arrays import Float32Array, FloatArray, IntArray
from airloom_core.rows import new_grants
from airloom_core.wire import airloom_pb2 as pb
from ap_server.control.twin.best_model import BestModel
from ap_server.control.twin.lower_bounds import LowerBounds
from ap_server.control.twin.situation import History
from ap_server.control.twin.target import is_provable, proved_gap, validation_score
from ap_server.engine.context import Context
from ap_server.engine.decoding import Update
from ap_server.engine.gradients import Gradients

MOST_KEPT_VALUES = 2**24
"""Single vehicles' gradients are kept only if those of all vehicles have no more values than this."""
_LOSS_RESOLUTION = 1e-6  # a smaller relative fall is lost in float32 sums
_MOST_ROUNDS_WAITED = 2


@dataclass
class _Memory:
    steps: list[int] = field(default_factory=list)
    gaps: list[float] = field(default_factory=list)
    agreements: list[float] = field(default_factory=list)
    overruns: list[float] = field(default_factory=list)
    undone: list[int] = field(default_factory=list)
    """The places in those lists of the updates that were taken back."""
    swings: dict[int, float] = field(default_factory=dict)
    """The swing of each update, by its place in those lists."""
    gap: float = math.nan
    """The gap of the present weights."""
    first_loss: float = math.nan
    floor: float = -math.inf
    """The best proved lower bound on F*."""
    heard: IntArray | None = None
    """The vehicles that sent the gradient of the last update. Checkpoints store it under this name."""
    loss: float = math.nan
    """Their loss."""
    foretold: float = math.nan
    """The fall in their loss that the gradient predicted."""
    gradient: Float32Array | None = None
    """The gradient of the last update."""
    tangents: FloatArray | None = None
    """Each vehicle's loss after the last update, as its own gradient predicted it; NaN if it sent none."""
    shortfall: float = 0.0
    """How far an estimate of F was too low, when one was last checked."""
    partial_rounds: int = 0
    """How many rounds in a row have missed a vehicle's gradient."""


class Progress:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._scenario = context.scenario
        self._provable = is_provable(context.scenario)
        self.memory = _Memory()
        self._bounds = LowerBounds(context.samples, self._scenario.training.l2)
        self._best = BestModel()
        self._start(np.zeros(0, np.float32))

    def _start(self, weights: Float32Array) -> None:
        self._weights = weights
        self._gradients: Gradients | None = None
        self._each: dict[int, Float32Array] = {}
        self._loss = math.nan
        """The latest weights' validation loss, F, or an estimate of F."""
        self.is_misled = False
        """Whether the missing vehicles leave the round's gradient more wrong than right, and may soon be back."""

    def parts(self) -> Mapping[str, object]:
        return {"twin.progress": self.memory, "twin.bounds": self._bounds, "twin.best": self._best}

    @property
    def gap(self) -> float | None:
        return None if math.isnan(self.memory.gap) else self.memory.gap

    @property
    def met(self) -> bool:
        return self.memory.gap <= 1 + 1e-12

    @property
    def seems_met(self) -> bool:
        """Whether the target is met by an estimate of F, which `conclude` has yet to confirm."""
        return self._provable and self.gap is None and self._gap_at(self._loss) <= 1

    def is_harmed(self, safe_steps: int) -> bool:
        """Whether the last update took more than `safe_steps`, and left the model clearly worse than the best."""
        steps, undone = self.memory.steps, self.memory.undone
        may_undo = bool(steps) and steps[-1] > safe_steps and len(steps) - 1 not in undone[-1:]
        return may_undo and not math.isnan(self._loss) and self._best.shows_harm(*self._score())

    @property
    def some_never_reported(self) -> bool:
        return self._provable and self.memory.floor == -math.inf

    def history(self) -> History:
        memory = self.memory
        steps, gaps, agreements, overruns = (
            np.array(values, float)
            for values in (memory.steps, memory.gaps, memory.agreements, memory.overruns)
        )
        undone = np.zeros(len(steps), bool)
        swings = np.full(len(steps), np.nan)
        undone[memory.undone] = True
        swings[list(memory.swings)] = list(memory.swings.values())
        return History(steps, gaps, agreements, overruns, undone, swings)

    def begin(self, round: int, weights: Float32Array) -> None:
        self._start(weights)
        if self._provable and round == 1:
            self.memory.first_loss = self._training_loss(round, weights)

    def overhear(self, gradients: Iterator[Update]) -> Iterator[Update]:
        keeps = len(self._context.samples) * self._weights.size <= MOST_KEPT_VALUES
        for update in gradients:
            if keeps and update.device >= 0:
                self._each[update.device] = update.values.copy()
            yield update

    def see_gradients(self, gradients: Gradients) -> None:
        self._gradients = gradients
        self._measure_agreement(gradients)
        if not self._provable:
            return
        memory = self.memory
        exact = self._weights.astype(float)
        for device, loss in zip(gradients.devices.tolist(), gradients.losses.tolist(), strict=True):
            if device in self._each:
                self._bounds.renew(device, exact, loss, self._each[device])
        memory.partial_rounds = 0 if gradients.everyone else memory.partial_rounds + 1
        if gradients.everyone:
            memory.floor = max(
                memory.floor, self._bounds.floor(exact, gradients.loss, gradients.gradient.astype(float))
            )
            self._prove(gradients.loss)
        elif self._bounds.complete:
            least, slope = self._bounds.at(exact)
            memory.floor = max(memory.floor, self._bounds.floor(exact, least, slope))
            self._note(least + memory.shortfall)
            is_biased = np.linalg.norm(gradients.gradient - slope) > np.linalg.norm(slope)
            self.is_misled = bool(is_biased) and memory.partial_rounds <= _MOST_ROUNDS_WAITED

    def see_update(self, weights: Float32Array, steps: int, overrun: float, guarded: bool) -> None:
        memory = self.memory
        if guarded:
            self._offer_starting_model()
        memory.gap = self._loss = math.nan
        if self._scenario.twin.needs_validation:
            self._loss, memory.gap = validation_score(self._context, weights)
        memory.steps.append(steps)
        memory.gaps.append(memory.gap)
        memory.agreements.append(math.nan)
        memory.overruns.append(overrun)
        if guarded and not math.isnan(self._loss):
            self._best.offer(weights, *self._score())
        if gradients := self._gradients:
            change = (self._weights - weights).astype(float)
            memory.heard, memory.loss, memory.gradient = gradients.devices, gradients.loss, gradients.gradient
            memory.foretold = float(gradients.gradient.astype(float) @ change)
            memory.tangents = np.full(len(self._context.samples), np.nan)
            for device, loss in zip(gradients.devices.tolist(), gradients.losses.tolist(), strict=True):
                if device in self._each:
                    memory.tangents[device] = loss - self._each[device] @ change

    def undo(self) -> Float32Array:
        """Take back the updates since the best model, and give its weights."""
        self.memory.undone.append(len(self.memory.steps) - 1)
        return self._return_to_best()

    def conclude(self, round: int, weights: Float32Array) -> None:
        """Judge a model by an evaluation of F, if no round in which every vehicle reported has judged it."""
        if self._provable and self.gap is None and not self.some_never_reported:
            loss = self._training_loss(round, weights)
            if not math.isnan(self._loss):
                self.memory.shortfall = max(self.memory.shortfall + loss - self._loss, 0.0)
            self._prove(loss)

    def better_of(self, round: int, weights: Float32Array) -> Float32Array:
        """The final `weights`, once concluded, or the best model if they miss the target and it is better."""
        if self.met or math.isnan(self._loss) or not self._best.beats(*self._score()):
            return weights
        weights = self._return_to_best()
        self.conclude(round, weights)
        return weights

    def _score(self) -> tuple[float, float]:
        return self._loss, 0.0 if self._provable else self.memory.gap

    def _offer_starting_model(self) -> None:
        if self._provable and not math.isnan(self._loss):
            self._best.offer(self._weights, self._loss)
        elif self._scenario.twin.needs_validation and self._best.weights is None:
            self._best.offer(self._weights, *validation_score(self._context, self._weights))

    def _return_to_best(self) -> Float32Array:
        memory, best = self.memory, self._best
        assert best.weights is not None
        memory.heard = memory.gradient = memory.tangents = None
        memory.gap, self._loss = (math.nan, math.nan) if self._provable else (best.gap, best.loss)
        return best.weights.copy()

    def _measure_agreement(self, gradients: Gradients) -> None:
        """Curvature makes the loss fall by less than predicted. Any vehicles that reported twice can show it."""
        memory = self.memory
        if memory.heard is None or abs(memory.foretold) <= _LOSS_RESOLUTION * abs(memory.loss):
            return
        if np.array_equal(memory.heard, gradients.devices):
            if (before := memory.gradient) is not None:
                before = before.astype(float)
                memory.swings[len(memory.steps) - 1] = -float(gradients.gradient @ before / (before @ before))
            memory.agreements[-1] = (memory.loss - gradients.loss) / abs(memory.foretold)
        elif memory.tangents is not None and math.isnan(memory.agreements[-1]):
            excess = gradients.losses - memory.tangents[gradients.devices]
            if (twice := ~np.isnan(excess)).any():
                mean = np.average(excess[twice], weights=self._context.samples[gradients.devices][twice])
                memory.agreements[-1] = (memory.foretold - float(mean)) / abs(memory.foretold)

    def _gap_at(self, loss: float) -> float:
        return proved_gap(loss, self.memory.first_loss, self.memory.floor, self._scenario.twin.epsilon)

    def _note(self, loss: float) -> None:
        self._loss = loss
        if self.memory.gaps:
            self.memory.gaps[-1] = self._gap_at(loss)

    def _prove(self, loss: float) -> None:
        self._note(loss)
        self.memory.gap = self._gap_at(loss)

    def _training_loss(self, round: int, weights: Float32Array) -> float:
        """F over every vehicle's data. Like the test score it is an evaluation: off the radio, and free."""
        exchange, samples = self._context.exchange, self._context.samples
        exchange.begin(pb.Task(kind=pb.Task.GRADIENT, round=round), weights)
        fetched = exchange.fetch(new_grants(np.arange(len(samples)), round=round, side_only=True))
        return float(
            np.average(np.concatenate([batch.reports["loss"] for batch in fetched]), weights=samples)
        )
