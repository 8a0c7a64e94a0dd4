"""Reference accuracies on MNIST, from independent prototypes, and the rule for matching them."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from airloom.figures.figure_context import Check

_POINTS = 0.3
_STANDARD_ERRORS = 3
_SAMPLES_SHARE = 0.02
_REFERENCE_SEEDS = 20
_FEWEST_SEEDS_FOR_AN_ERROR = 3


class Reference(NamedTuple):
    percent: float
    error: float = 0.0
    """Its standard error, where that is known."""
    samples: int | None = None


References = Mapping[str, Mapping[Any, Reference]]
"""By series, and then by the value of the varied key."""


def tolerance(reference: Reference, error: float, seeds: int) -> float:
    """0.3 points or three combined standard errors, whichever is more.

    One or two seeds say next to nothing of their own spread, so they are given the reference's.
    """
    if seeds < _FEWEST_SEEDS_FOR_AN_ERROR:
        error = max(reference.error * math.sqrt(_REFERENCE_SEEDS / seeds), error if seeds > 1 else 0)
    return max(_POINTS, _STANDARD_ERRORS * math.hypot(reference.error, error))


def compare(means: pd.DataFrame, key: str | None, table: References) -> Iterator[Check]:
    for series, references in table.items():
        for value, reference in references.items():
            row = pick(means, series, key, value)
            what = f"{series}, {key} = {value}" if key else series
            reach = tolerance(reference, 100 * row.accuracy_se, row.seeds)
            met = abs(100 * row.accuracy - reference.percent) <= reach
            yield Check(what, _measured(row), f"{reference.percent:.2f} within {reach:.2f}", bool(met))
            if reference.samples:
                met = abs(row.samples_received / reference.samples - 1) <= _SAMPLES_SHARE
                yield Check(
                    what, f"{row.samples_received:.0f} samples", f"{reference.samples} within 2%", bool(met)
                )


def at_least(what: str, row: pd.Series, percent: float) -> Check:
    return Check(what, _measured(row), f"{percent} or more", bool(100 * row.accuracy >= percent))


def pick(means: pd.DataFrame, series: str, key: str | None = None, value: Any = None) -> pd.Series:
    rows = means[means.series == series]
    return (rows[rows[key] == value] if key else rows).iloc[0]


def _measured(row: pd.Series) -> str:
    error = f" ± {100 * row.accuracy_se:.2f} over {row.seeds} seeds" if row.seeds > 1 else " under one seed"
    return f"{100 * row.accuracy:.2f}{error}"
