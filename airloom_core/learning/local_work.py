"""The local work that a scenario orders."""

import numpy as np

from airloom_core.arrays import IntArray
from airloom_core.learning import optimizers
from airloom_core.learning.model import LocalWork, steps_per_epoch
from airloom_core.scenario.schema import Scenario

_LEAST_RATE = 1e-30


def local_work(scenario: Scenario, steps: int, round: int, rng: np.random.Generator) -> LocalWork:
    training = scenario.training
    return LocalWork(
        steps,
        training.batch_size,
        decayed(training.learning_rate, training.learning_rate_decay, round),
        rng,
        training.l2,
        optimizer={} if optimizers.is_plain(training.optimizer) else training.optimizer,
        by_epochs=training.local_epochs is not None,
        round=round,
    )


def decayed(learning_rate: float, decay: float, round: int) -> float:
    """The first round has the full rate."""
    return max(learning_rate * decay ** max(round - 1, 0), _LEAST_RATE)


def local_steps(scenario: Scenario, held: IntArray) -> IntArray:
    """The local steps of devices that hold this many samples."""
    training = scenario.training
    if training.local_epochs is None:
        return np.full(len(held), training.local_steps)
    return training.local_epochs * steps_per_epoch(held, training.batch_size)
