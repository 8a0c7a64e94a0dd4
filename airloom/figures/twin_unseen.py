"""`adaptive` against `dynamic` with stopping, on generated twins that it was not designed on."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from airloom.charts.chart import Chart
from airloom.figures.figure_context import Check, FigureContext
from airloom.figures.twin_generator import generate_twin
from airloom.result import Result
from airloom.running import run
from airloom_core.errors import Infeasible

FIRST_SEED, TWINS = 5000, 50
"""Seeds below 5,000 are for design."""
CONTROLS = {"formula": {"twin.control": "dynamic", "twin.stop_at_target": True}, "adaptive": {}}
BOTH, ADAPTIVE_ONLY, FORMULA_ONLY, NEITHER = "both", "adaptive only", "formula only", "neither"
_MET_BY = {
    (True, True): BOTH,
    (False, True): ADAPTIVE_ONLY,
    (True, False): FORMULA_ONLY,
    (False, False): NEITHER,
}


def _compare(seed: int, folder: Path) -> dict[str, Any] | None:
    """None if the formula has no plan for the twin's deadline, so that there is nothing to compare with."""
    keys = generate_twin(seed, folder)

    def play(name: str) -> Result:
        out = folder / f"{seed}-{name}"
        return run({}, keys | CONTROLS[name], out=out, hosts=1, report=False, progress=False)

    try:
        formula = play("formula")
    except Infeasible:
        return None
    adaptive = play("adaptive")
    return {
        "seed": seed,
        **{key: keys[key] for key in ("data.name", "training.algorithm", "devices.count")},
        "met_by": _MET_BY[bool(formula.target_met), bool(adaptive.target_met)],
        "formula_j": formula.energy_j,
        "adaptive_j": adaptive.energy_j,
    }


def _chart(table: pd.DataFrame) -> Chart:
    ranked = table.sort_values("ratio").assign(rank=np.arange(1, len(table) + 1))
    met_by = {"field": "met_by", "type": "nominal", "title": "Target met by", "sort": list(_MET_BY.values())}
    ratio = {"field": "ratio", "type": "quantitative", "scale": {"type": "log"}}
    points = {
        "mark": {"type": "point", "filled": True, "size": 50},
        "encoding": {
            "x": {"field": "rank", "type": "quantitative", "title": "Twins, in order of that ratio"},
            "y": ratio | {"title": "Energy of adaptive ÷ dynamic with stopping"},
            "color": met_by,
        },
    }
    parity = {"mark": {"type": "rule", "strokeDash": [4, 4]}, "encoding": {"y": {"datum": 1}}}
    values = ranked[["rank", "ratio", "met_by"]].to_dict("records")
    return Chart({"title": "Energy on unseen twins", "data": {"values": values}, "layer": [points, parity]})


def unseen(context: FigureContext) -> Iterator[Check]:
    """Twin: the energy of adaptive against the formula with stopping, on generated twins."""
    folder = context.folder / "twin-unseen"
    shutil.rmtree(folder, ignore_errors=True)
    seeds = range(FIRST_SEED, FIRST_SEED + (context.seeds or TWINS))
    table = pd.DataFrame([row for seed in seeds if (row := _compare(seed, folder))])
    table["ratio"] = table.adaptive_j / table.formula_j
    table.to_csv(context.folder / "twin-unseen.csv", index=False)
    context.save("twin-unseen", _chart(table))

    both, neither = (table.ratio[table.met_by == who] for who in (BOTH, NEITHER))
    if len(both):
        mean = float(np.exp(np.log(both).mean()))
        what = f"energy ratio on {len(both)} targets that both met"
        yield Check(f"{what}: geometric mean", f"{mean:.3f}", "≤ 0.65", mean <= 0.65)
        yield Check(
            f"{what}: range", f"{both.min():.3f} to {both.max():.3f}", "≤ 1.5", bool(both.max() <= 1.5)
        )
    if len(neither):
        what = f"energy ratio on {len(neither)} targets that neither met: worst"
        yield Check(what, f"{neither.max():.3f}", "≤ 3", bool(neither.max() <= 3))
    missed, gained = (int((table.met_by == who).sum()) for who in (FORMULA_ONLY, ADAPTIVE_ONLY))
    yield Check("targets that only the formula met", f"{missed} (only adaptive: {gained})", "0", not missed)


FIGURES = {"twin-unseen": unseen}
