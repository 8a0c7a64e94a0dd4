"""What the two loops have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from airloom_core.arrays import Float32Array
from airloom_core.errors import RunFailed
from airloom_core.formats.records import RoundRow, Row
from airloom_core.learning.catalogue import initial_weights
from ap_server.engine.context import Context
from ap_server.loops.evaluator import Evaluator
from ap_server.loops.flower import ClientEvaluator
from ap_server.loops.per_device import PerDeviceTable
from ap_server.loops.spreading import spread

_DIVERGED_LOSS_RATIO = 1e6


class Loop(ABC):
    """A loop is built afresh for every epoch; a checkpoint then restores its `parts`."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.scenario = context.scenario
        self.model = context.model

    @property
    @abstractmethod
    def weights(self) -> Float32Array: ...

    @abstractmethod
    def parts(self) -> Mapping[str, object]:
        """The objects that remember anything between rounds, by their names in the checkpoint."""

    @abstractmethod
    def fraction_done(self, last: RoundRow) -> float:
        """How far the run is, for show; exactly 1 when it is over."""

    @abstractmethod
    def play_round(self, last: RoundRow) -> tuple[RoundRow, list[Row]]: ...

    def start(self) -> None:  # noqa: B027
        """Called once the parts are restored and the nodes are ready."""

    def finish(self, last: RoundRow) -> dict[str, Any]:
        """Write any files of this loop's own, and give its entries of the summary."""
        return {}

    def battery_notes(self, last: RoundRow) -> list[str]:
        batteries_j = self.context.world.batteries.devices_j
        if not (empty := int((batteries_j == 0).sum())):
            return []
        if empty == len(batteries_j):
            return [f"the run ended after round {last.round}, as every battery was empty"]
        return [f"the batteries of {empty} of {len(batteries_j)} devices ran empty"]

    def share_work(self) -> None:
        """Called before the nodes are told that an epoch starts."""
        balances, shares = spread(self.context, self.weights.size)
        self.context.exchange.spread_work(balances, shares)
        self._evaluator = (
            ClientEvaluator(self.context)
            if self.scenario.flower.client
            else Evaluator(self.context, self.weights, shares)
        )
        if self.scenario.evaluation.per_device:
            self._per_device = PerDeviceTable(self.context.records)

    def evaluate(self, row: RoundRow, *, ends_round: bool = True) -> None:
        """Fill in the row's scores. Only those of a round's end go in the table of devices."""
        row.accuracy, row.loss, figures, per_device = self._evaluator.score(self.weights, row.round)
        if row.loss is not None and self._has_diverged(row.loss):
            raise diverged(row.round, f"its loss is {row.loss:.3g}")
        row.logged = {**row.logged, **figures, **(per_device.figures() if per_device else {})}
        if per_device and ends_round:
            self._per_device.add(row.round, per_device)

    def _has_diverged(self, loss: float) -> bool:
        if not _DIVERGED_LOSS_RATIO < loss < math.inf:
            return not math.isfinite(loss)
        first = self._evaluator.score(initial_weights(self.model, self.scenario.seed), 0).loss
        return first is not None and loss > _DIVERGED_LOSS_RATIO * first


def diverged(round: int, sign: str) -> RunFailed:
    return RunFailed(
        f"the model diverged by round {round}: {sign}; lower training.learning_rate or raise the SNR"
    )
