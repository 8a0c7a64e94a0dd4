"""The local work that a scenario orders."""

import numpy as np

from airloom_core.learning.model import LocalWork
from airloom_core.scenario.schema import Scenario


def local_work(scenario: Scenario, steps: int, round: int, rng: np.random.Generator) -> LocalWork:
    training = scenario.training
    return LocalWork(steps, training.batch_size, training.learning_rate, rng, training.l2)
