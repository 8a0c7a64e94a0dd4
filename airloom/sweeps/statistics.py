"""Means over seeds, with their 95% confidence intervals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from airloom.sweeps.to_accuracy import TO_ACCURACY

_MOST_TIMES = 300


def summarise(table: pd.DataFrame, by: Sequence[pd.Series], metrics: Sequence[str]) -> pd.DataFrame:
    """For each group and metric: the mean, its standard error `_se`, and Student's `_low` and `_high`.

    What it takes to reach an accuracy has no mean unless every run of the group reached it.
    """
    groups = table[list(metrics)].astype(float).groupby(list(by), sort=False)
    mean, error = groups.mean(), groups.sem()
    for name in TO_ACCURACY.keys() & metrics:
        whole = groups.count()[name] == groups.size()
        mean[name], error[name] = mean[name].where(whole), error[name].where(whole)
    reach = error * stdtrit(groups.count() - 1, 0.975)
    parts = {"": mean, "_se": error, "_low": mean - reach, "_high": mean + reach}
    return pd.DataFrame({name + suffix: part[name] for name in metrics for suffix, part in parts.items()})


def over_time(runs: pd.DataFrame, time: str, y: str) -> pd.DataFrame:
    """Each `cell`'s latest `y` at the same times, from when all have a value until the first one ends.

    Runs that share no such stretch stay as they are.
    """
    by_cell = runs.groupby("cell")
    first, last = by_cell[time].min().max(), by_cell[time].max().min()
    times = np.unique(runs[time][runs[time].between(first, last)])
    if not times.size:
        return runs[["cell", time, y]]
    times = times[np.linspace(0, len(times) - 1, min(len(times), _MOST_TIMES)).round().astype(int)]
    return pd.concat(
        pd.DataFrame(
            {"cell": cell, time: times, y: run[y].to_numpy()[run[time].searchsorted(times, "right") - 1]}
        )
        for cell, run in by_cell
    )
