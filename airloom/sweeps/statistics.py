"""Means over seeds, with their 95% confidence intervals."""

from collections.abc import Sequence

import pandas as pd
from scipy.special import stdtrit


def summarise(table: pd.DataFrame, by: Sequence[pd.Series], metrics: Sequence[str]) -> pd.DataFrame:
    """For each group and metric: the mean, its standard error `_se`, and Student's `_low` and `_high`."""
    groups = table[list(metrics)].astype(float).groupby(list(by), sort=False)
    mean, error = groups.mean(), groups.sem()
    reach = error * stdtrit(groups.count() - 1, 0.975)
    parts = {"": mean, "_se": error, "_low": mean - reach, "_high": mean + reach}
    return pd.DataFrame({name + suffix: part[name] for name in metrics for suffix, part in parts.items()})
