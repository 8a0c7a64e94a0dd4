"""Which rows are held out. No split depends on the scenario's seed: rows used for tuning under one seed
must not be test rows under another."""

import numpy as np

from airloom_core.arrays import Array, IntArray
from airloom_core.errors import BadInput
from airloom_core.randomness import Purpose, generator
from airloom_core.scenario.schema import Scenario


def fair_order(groups: Array) -> IntArray:
    """A fixed shuffle, every tail of which holds each group in proportion. One row of each comes first."""
    rng = generator(0, Purpose.SPLIT)
    rows = rng.permutation(len(groups))
    rows = rows[np.argsort(groups[rows], kind="stable")]
    counts = np.unique(groups, return_counts=True)[1]
    starts = np.cumsum(counts) - counts
    place = np.arange(len(rows), dtype=np.float64)  # changed in place, as there may be millions of rows
    place -= np.repeat(starts, counts)
    place += np.repeat(rng.random(len(counts)), counts)
    place /= np.repeat(counts, counts)
    place[starts] -= 1
    return rows[np.argsort(place, kind="stable")]


def training_rows(rows: int, scenario: Scenario) -> int:
    """How many of `rows` are left for training when the validation rows are taken from their end."""
    held = scenario.data.validation
    needed = scenario.evaluation.split == "validation"
    if held is None:
        held = max(1, rows // 6) if needed or scenario.twin.needs_validation else 0
    if needed and not held:
        raise BadInput("data.validation: 0 rows, but evaluation.split is validation; raise it or remove it")
    if held >= rows:
        raise BadInput(f"data.validation: {held:,} of {rows:,} training rows leaves none; hold out fewer")
    return rows - held
