"""What the two loops have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from airloom_core.arrays import Float32Array, IntArray
from airloom_core.datasets.dataset import Dataset
from airloom_core.errors import RunFailed
from airloom_core.formats.records import Records, RoundRow, Transmission
from airloom_core.learning.catalogue import Shape, build_model, initial_weights
from airloom_core.learning.objective import evaluate
from airloom_core.randomness import Purpose, uniform
from airloom_core.scenario.schema import Scenario
from airloom_core.world.world import World
from ap_server.engine.exchange import Exchange

IDLE_S = 1.0
"""How long the AP waits, on the virtual clock, when it has nobody to listen to."""

_DIVERGED_LOSS_RATIO = 1e6


@dataclass(frozen=True)
class Setting:
    """What a loop is built on."""

    scenario: Scenario
    dataset: Dataset
    """Without its training features: those reach the AP by radio or not at all."""
    samples: IntArray
    """D_k."""
    labels: list[IntArray]
    """The labels that each of the scenario's own devices holds."""
    world: World
    exchange: Exchange
    records: Records


class Loop(ABC):
    """A loop is built afresh for every epoch; a checkpoint then restores its `parts`."""

    def __init__(self, setting: Setting) -> None:
        self.setting, self.scenario = setting, setting.scenario
        self.model = build_model(self.scenario, Shape.of(setting.dataset))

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
    def play_round(self, last: RoundRow) -> tuple[RoundRow, list[Transmission]]: ...

    def start(self) -> None:  # noqa: B027
        """Called once the parts are restored and the nodes are ready."""

    def finish(self, last: RoundRow) -> dict[str, Any]:
        """Write any files of this loop's own, and give its entries of the summary."""
        return {}

    def uav_is_out(self, round: int) -> bool:
        faults = self.scenario.faults
        if faults.uav_outage_rounds and faults.uav_outage_rounds[0] <= round <= faults.uav_outage_rounds[1]:
            return True
        return bool(
            faults.uav_outage and uniform(self.scenario.seed, Purpose.OUTAGE, 0, round)[0] < faults.uav_outage
        )

    def evaluate(self, row: RoundRow) -> None:
        dataset = self.setting.dataset
        held_out = dataset.test if self.scenario.evaluation.split == "test" else dataset.validation
        assert held_out is not None
        accuracy, loss = evaluate(self.model, self.weights, held_out)
        if not math.isfinite(loss) or (
            loss > _DIVERGED_LOSS_RATIO
            and loss
            > _DIVERGED_LOSS_RATIO
            * evaluate(self.model, initial_weights(self.model, self.scenario.seed), held_out).loss
        ):
            raise diverged(row.round, f"its loss is {loss:.3g}")
        row.accuracy, row.loss = accuracy, loss


def diverged(round: int, sign: str) -> RunFailed:
    return RunFailed(
        f"the model diverged by round {round}: {sign}; lower training.learning_rate or raise the SNR"
    )
