"""Scoring the global model on the held-out rows, at the AP or spread over the hosts."""

from itertools import pairwise

from airloom_core.arrays import Float32Array
from airloom_core.learning.evaluation import Answers, answer, slabs_of
from airloom_core.learning.objective import Score
from airloom_core.wire import airloom_pb2 as pb
from ap_server.engine.context import Context


class Evaluator:
    def __init__(self, context: Context, shares: int) -> None:
        """`shares` is the number of hosts that do the work; with 0, the AP does."""
        self._context, self._shares = context, shares
        self._held_out = context.dataset.held_out(context.scenario.evaluation.split)

    def score(self, weights: Float32Array) -> Score:
        answers = self._answers(weights)
        return Score(answers.accuracy(self._held_out.labels), answers.loss())

    def _answers(self, weights: Float32Array) -> Answers:
        slabs = slabs_of(self._held_out)
        if not self._shares:
            return answer(self._context.model, weights, self._held_out, slabs)
        edges = [len(slabs) * n // self._shares for n in range(self._shares + 1)]
        shares = [pb.Evaluate(first_slab=first, end_slab=end) for first, end in pairwise(edges)]
        return Answers.joined(self._context.exchange.evaluate(weights, shares))
