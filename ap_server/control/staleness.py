"""How much an update counts when the AP has stepped since it sent the model."""

import numpy as np

from airloom_core import plugins
from airloom_core.arrays import FloatArray, IntArray
from airloom_core.errors import RunFailed
from airloom_core.scenario.schema import Scenario
from airloom_core.user_calls import calling

KEY = "training.staleness"


def polynomial(staleness: int, staleness_exponent: float) -> float:
    return float((1 + staleness) ** -staleness_exponent)


class Staleness:
    def __init__(self, scenario: Scenario) -> None:
        training, self._seed = scenario.training, scenario.seed
        self.function = plugins.build(
            KEY, training.staleness or "polynomial", {"polynomial": polynomial}, training
        )

    def factors(self, staleness: IntArray, round: int) -> FloatArray:
        """The function is asked once for each different staleness."""
        ages, places = np.unique(staleness, return_inverse=True)
        with calling(KEY, self.function, self._seed, round=round):
            given = [self.function(age) for age in ages.tolist()]
        for age, factor in zip(ages.tolist(), given, strict=True):
            if not (isinstance(factor, int | float | np.number) and 0 <= float(factor) < np.inf):
                raise RunFailed(
                    f"{KEY} must give a finite number of 0 or more, but for {age} gave {factor!r:.80}"
                )
        return np.array(given, float)[places]
