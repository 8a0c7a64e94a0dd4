"""Scoring the global model on the held-out rows, at the AP or spread over the hosts."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Float32Array
from airloom_core.learning.evaluation import Answers, answer, slabs_of
from airloom_core.wire import airloom_pb2 as pb
from ap_server.engine.context import Context
from ap_server.loops.per_device import PerDevice
from ap_server.loops.scorers import Scorers


class Scores(NamedTuple):
    accuracy: float | None
    loss: float | None
    figures: dict[str, float | None]
    """The further metrics, by column."""
    per_device: PerDevice | None


class Evaluator:
    def __init__(self, context: Context, weights: Float32Array, shares: int) -> None:
        """`shares` is the number of hosts that do the work; with 0, the AP does."""
        self._context, self._shares = context, shares
        scenario, dataset = context.scenario, context.dataset
        self._held_out = dataset.held_out(scenario.evaluation.split)
        self._scorers = (
            Scorers(scenario, dataset, context.model, weights) if scenario.evaluation.metrics else None
        )

    def score(self, weights: Float32Array, round: int) -> Scores:
        answers = self._answers(weights)
        labels = self._held_out.labels
        figures = self._scorers(answers, round) if self._scorers and np.isfinite(answers.losses).all() else {}
        holders = self._context.dataset.held_out_devices
        per_device = None if holders is None else PerDevice.of(holders, answers.predictions == labels)
        return Scores(answers.accuracy(labels), answers.loss(), figures, per_device)

    def _answers(self, weights: Float32Array) -> Answers:
        slabs = slabs_of(self._held_out)
        with_scores = bool(self._scorers and self._scorers.need_scores)
        if not self._shares:
            return answer(self._context.model, weights, self._held_out, slabs, with_scores=with_scores)
        edges = [len(slabs) * n // self._shares for n in range(self._shares + 1)]
        shares = [
            pb.Evaluate(first_slab=first, end_slab=end, with_scores=with_scores)
            for first, end in pairwise(edges)
        ]
        return Answers.joined(self._context.exchange.evaluate(weights, shares))
