"""Runs that were made outside a sweep, as the rows of a sweep's results."""

import os
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from airloom.result import Result
from airloom.sweeps.cells import Store, completed
from airloom_core.errors import BadInput


def rows_of_runs(
    runs: Mapping[str, Iterable[Result | str | PathLike[str]]], folder: Path, target_accuracy: float | None
) -> list[dict[str, Any]]:
    """Each row names its run by the path from `folder`."""
    if not isinstance(runs, Mapping) or not runs:
        raise BadInput('runs: give the runs of each series by its name, as in {"Mine": [first, second]}')
    if target_accuracy is not None and not 0 < target_accuracy <= 1:
        raise BadInput(f"target_accuracy: it should be above 0 and at most 1, but is {target_accuracy}")
    rows = []
    for name, given in runs.items():
        listed = [given] if isinstance(given, Result | str | PathLike) else given
        results = [run if isinstance(run, Result) else Result(run) for run in listed]
        seeds = [result.scenario.seed for result in results]
        if not seeds:
            raise BadInput(f"runs: the series {name} has no run")
        for result, seed in zip(results, seeds, strict=True):
            if seeds.count(seed) > 1:
                raise BadInput(
                    f"runs: the series {name} has seed {seed} twice; an interval needs one run for each"
                )
            if result.status != "completed":
                raise BadInput(
                    f"runs: {result.folder} is {result.status}; only completed runs can be compared"
                )
            outcome = completed(result.folder.name, result.summary, result.summary)
            outcome = Store(result.folder.parent, target_accuracy).with_costs_to_accuracy(
                outcome, result.scenario
            )
            rows.append(
                outcome | {"series": name, "seed": seed, "run": os.path.relpath(result.folder, folder)}
            )
    return rows
