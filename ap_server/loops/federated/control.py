"""Who steers the federated loop. Plainly, it runs a set number of rounds as the scenario says."""

from collections.abc import Mapping
from typing import Any

from airloom_core.arrays import Float32Array
from airloom_core.formats.records import RoundRow
from ap_server.loops.federated.gradients import Gradients
from ap_server.loops.federated.round import Round

DEFAULT_ROUNDS = 30


class Control:
    """The loop calls these in order each round."""

    def __init__(self, rounds: int | None) -> None:
        self.rounds = rounds or DEFAULT_ROUNDS

    def parts(self) -> Mapping[str, object]:
        """The objects that remember anything between rounds, by their names in the checkpoint."""
        return {}

    def admit(self, round: Round, weights: Float32Array) -> None:
        """Say which devices are in reach, before they are scheduled."""

    def plan(self, round: Round) -> None:
        """Set the round's steps, speeds, powers and routes. Its bandwidths are already shared out."""

    def is_satisfied(self, round: Round, gradients: Gradients) -> bool:
        """Whether to end the round before its updates."""
        return False

    def settle(self, round: Round, row: RoundRow, weights: Float32Array) -> None:
        """See what the round cost. Its devices are now those whose last upload was used."""

    def fraction_done(self, last: RoundRow) -> float:
        return min(1.0, last.round / self.rounds)

    def summary(self, last: RoundRow) -> dict[str, Any]:
        return {}
