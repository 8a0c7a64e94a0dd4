"""The least training loss F*, found by scipy on the pooled data. It uses none of the models' code."""

from pathlib import Path

import numpy as np

from airloom.result import Result
from airloom_core.arrays import FloatArray
from airloom_core.datasets.loading import load
from airloom_core.datasets.partition import partition
from airloom_core.scenario.schema import Scenario


class Objective:
    """F of a scenario's linear or logistic model, in double precision."""

    def __init__(self, scenario: Scenario) -> None:
        from scipy.optimize import minimize

        dataset = load(scenario)
        pooled = dataset.train.take(np.concatenate(partition(dataset, scenario)))
        self._x = np.column_stack([pooled.features().astype(float), np.ones(len(pooled))])
        self._classes = dataset.classification
        self._l2 = scenario.training.l2
        self._y = np.eye(dataset.outputs)[pooled.labels] if self._classes else pooled.labels.astype(float)
        start = np.zeros(self._x.shape[1] * dataset.outputs)
        best = minimize(self._with_gradient, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-10})
        self.first = self._with_gradient(start)[0]
        self.least = float(best.fun)

    def _with_gradient(self, weights: FloatArray) -> tuple[float, FloatArray]:
        from scipy.special import log_softmax

        scores = self._x @ weights.reshape(self._x.shape[1], -1)
        if self._classes:
            logs = log_softmax(scores, axis=1)
            total = -(logs * self._y).sum()
            slope = np.exp(logs) - self._y
        else:
            slope = scores - self._y
            total = (slope**2).sum() / 2
        loss = total / len(scores) + self._l2 / 2 * weights @ weights
        return float(loss), (self._x.T @ slope).ravel() / len(scores) + self._l2 * weights

    def gap(self, run: Path) -> float:
        """(F − F*)/(F₀ − F*) of a run's final model."""
        with np.load(run / "model.npz") as model:
            loss = self._with_gradient(model["weights"].astype(float))[0]
        return (loss - self.least) / (self.first - self.least)


def true_gaps(runs: list[Path]) -> list[float]:
    """The gap of each run. Runs of one seed must have the same data and penalty."""
    scenarios = [Result(run).scenario for run in runs]
    gaps: dict[Path, float] = {}
    for seed, scenario in {scenario.seed: scenario for scenario in scenarios}.items():
        objective = Objective(scenario)
        gaps |= {
            run: objective.gap(run) for run, own in zip(runs, scenarios, strict=True) if own.seed == seed
        }
    return [gaps[run] for run in runs]
