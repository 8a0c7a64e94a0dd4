"""A sweep's table of results for a paper: a row for each setting, with means and confidence intervals."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from airloom import markup
from airloom.charts.words import figure
from airloom.sweeps.figure import text_of, title_of


def results_table(means: pd.DataFrame, settings: Sequence[str], metrics: Sequence[str], format: str) -> str:
    counts = {"Seeds": "seeds"} | ({"Reached": "reached"} if "reached" in means else {})
    head = [*map(title_of, settings), *counts]
    head += [title_of(metric).replace("the target accuracy", "target") for metric in metrics]
    rows = [
        [
            *("–" if pd.isna(row[key]) else text_of(row[key]) for key in settings),
            *(_count(row[column], row["seeds"] + row["missing"]) for column in counts.values()),
            *(_mean(row, metric) for metric in metrics),
        ]
        for row in means.to_dict("records")
    ]
    table = markup.table(head, rows, format, "l" * len(settings) + "r" * (len(head) - len(settings)))
    note = "Means over seeds, with the half-width of Student's 95% confidence interval."
    if any(cell.startswith(">") for row in rows for cell in row[len(settings) :]):
        note += " A lower bound stands where a run missed the target: that run counts with all that it took."
    return f"{table}\n\n{note}" if format == "markdown" else f"% {note}\n{table}"


def _count(part: int, whole: int) -> str:
    return str(part) if part == whole else f"{part} of {whole}"


def _mean(row: Mapping[Any, Any], metric: str) -> str:
    """To two significant digits of its interval."""
    if pd.isna(row[metric]):
        bound = row.get(f"{metric}_at_least", math.nan)
        return "–" if pd.isna(bound) or row["reached"] == row["seeds"] else f"> {figure(bound)}"
    scale = 100 if metric == "accuracy" else 1
    mean, reach = scale * row[metric], scale * (row[f"{metric}_high"] - row[metric])
    if not 1e-9 * abs(mean) < reach < math.inf:
        return figure(mean)
    decimals = 2 if metric == "accuracy" else 1 - math.floor(math.log10(reach))
    return " ± ".join(f"{round(value, decimals):,.{max(0, decimals)}f}" for value in (mean, reach))
