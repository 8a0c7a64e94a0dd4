"""Who steers the federated loop. Plainly, it runs a set number of rounds as the scenario says."""

from typing import Any

from airloom_core.arrays import Float32Array
from ap_server.federated.gradients import Gradients
from ap_server.federated.round import Round
from ap_server.records import RoundRow

DEFAULT_ROUNDS = 30


class Control:
    """The loop calls these in order each round. Its attributes are checkpointed."""

    def __init__(self, rounds: int | None) -> None:
        self.rounds = rounds or DEFAULT_ROUNDS

    def plan(self, round: Round) -> None:
        """Set the round's steps, speeds, powers and routes. Its bandwidths are already shared out."""

    def is_satisfied(self, round: Round, gradients: Gradients) -> bool:
        """Whether to end the round before its updates."""
        return False

    def settle(self, round: Round, row: RoundRow, weights: Float32Array) -> None:
        """See what the round cost."""

    def fraction_done(self, last: RoundRow) -> float:
        return min(1.0, last.round / self.rounds)

    def summary(self, last: RoundRow) -> dict[str, Any]:
        return {}
