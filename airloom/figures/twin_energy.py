"""What building the twin costs: by deadline, method, control and share of the band."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from airloom.figures.figure_context import Check, FigureContext
from airloom.figures.optimum import true_gaps
from airloom.loading import load_scenario
from airloom.optimizing import read_problem
from airloom.sweeps.figure import draw
from airloom.sweeps.result import SweepResult
from airloom.sweeps.statistics import summarise
from airloom_core.world.world import World
from ap_server.energy import METHODS, DeadlineTooShort, Problem, solve

DEADLINE = "twin.deadline_s"
DEADLINES_S = [20, 40, 60, 120]
STOPPING = "dynamic, stopping"
CONTROLS = {
    "static": {"set": {"twin.control": "static"}},
    "dynamic": {"set": {"twin.control": "dynamic"}},
    STOPPING: {"set": {"twin.control": "dynamic", "twin.stop_at_target": True}},
    "adaptive": {"set": {"twin.control": "adaptive"}},
}
LAST_ONLY = {"training.eval_every": 0}
MNIST_BITS = 2 * 32 * 785 * 10
"""A gradient and an update."""


def _with_gaps(context: FigureContext, result: SweepResult) -> pd.DataFrame:
    """The completed cells, each with its final model's true distance from the optimum."""
    cells = result.cells[result.cells.status == "completed"]
    return cells.assign(gap=true_gaps([context.folder / "cells" / run for run in cells.run]))


def _on_time_and_target(cells: pd.DataFrame, what: str) -> Check:
    met = cells.deadline_met.astype(bool) & cells.target_met.astype(bool) & (cells.gap <= 0.01)
    measured = f"{met.sum()} of {len(met)}; worst gap {cells.gap.max():.4f}"
    return Check(f"{what}: on time, and within ε₀ of scipy's F*", measured, "all; 0.01", bool(met.all()))


def controls(context: FigureContext) -> Iterator[Check]:
    """Twin: metered energy against the deadline under every control, with movement and fading."""
    result = context.sweep(
        "twin-controls", "twin-mnist", vary={DEADLINE: DEADLINES_S}, series=CONTROLS, set=LAST_ONLY, seeds=5
    )
    cells = _with_gaps(context, result)
    on_time = cells.deadline_met.astype(bool).groupby(cells.series, sort=False)
    late = [f"{name} in {(~met).sum()} of {len(met)} runs" for name, met in on_time if not met.all()]
    chart = result.chart(
        DEADLINE,
        "energy_j",
        log_x=True,
        log_y=True,
        title="Energy spent on twin-mnist, by control",
        subtitle=f"Missed the deadline: {'; '.join(late) or 'none'}",
    )
    context.save("twin-controls", chart)
    yield _on_time_and_target(cells[cells.series == "adaptive"], "adaptive")
    false = int((cells.target_met.astype(bool) & (cells.gap > 0.01)).sum())
    yield Check("targets reported as met that scipy's F* refutes", str(false), "0", not false)
    for deadline_s, own in cells.groupby(DEADLINE):
        energy = own.pivot(index="seed", columns="series", values="energy_j").dropna().mean()
        ratio, stopping = energy["adaptive"] / energy["dynamic"], energy[STOPPING] / energy["dynamic"]
        most = 0.1 if deadline_s == 60 else 0.25
        measured = f"{ratio:.3f} (stopping alone: {stopping:.3f})"
        yield Check(f"adaptive ÷ dynamic in energy at {deadline_s:g} s", measured, f"≤ {most}", ratio <= most)


def _parked(seed: int) -> Problem:
    """twin-mnist as it stands at the start, without fading."""
    scenario = load_scenario("twin-mnist", {"seed": seed})
    gain_bs, gain_uav = World(scenario).at(0).gain
    return read_problem(
        {"deadline_s": 60, "payload_bits": MNIST_BITS, "samples": scenario.data.sizes}
        | {"gain_bs": gain_bs, "gain_uav": gain_uav}
    )


def methods(context: FigureContext) -> Iterator[Check]:
    """Twin: planned energy against the deadline for every method of the optimiser."""
    rows = []
    seeds = context.seeds or 5
    for seed in range(seeds):
        problem = _parked(seed)
        for deadline_s in (15, 20, 30, 40, 60, 90, 120, 180, 300):
            for method in METHODS:
                with suppress(DeadlineTooShort):
                    energy_j = solve(replace(problem, deadline_s=deadline_s), method).energy_j
                    rows.append({"series": method, DEADLINE: deadline_s, "seed": seed, "energy_j": energy_j})
    table = pd.DataFrame(rows)
    always = table[table.groupby(["series", DEADLINE]).seed.transform("size") == seeds]
    means = summarise(always, [always.series, always[DEADLINE]], ["energy_j"]).reset_index()
    means = means.sort_values("series", key=lambda names: names.map(list(METHODS).index), kind="stable")
    # No bands are drawn, as the fleets differ far more than the methods.
    means = means.assign(energy_j_low=np.nan, energy_j_high=np.nan)
    title = "Energy planned for twin-mnist, by method"
    context.save(
        "twin-methods", draw(means, DEADLINE, "energy_j", ["series"], title=title, log_x=True, log_y=True)
    )
    table.to_csv(context.folder / "twin-methods.csv", index=False)
    energy = table.pivot(index=["seed", DEADLINE], columns="series", values="energy_j")
    excess = float((energy["optimal"] / energy.min(axis=1)).max())
    yield Check("optimal ÷ the best method, at worst", f"{excess:.9f}", "1", excess <= 1 + 1e-8)


def short_formula(context: FigureContext) -> Iterator[Check]:
    """Twin: a task on which the formula's rounds fall short, and adaptive still reaches the target."""
    slow = {"training.learning_rate": 0.02, "twin.max_local_steps": 200, DEADLINE: 60} | LAST_ONLY
    series = {name: CONTROLS[name] for name in ("dynamic", "adaptive")}
    result = context.sweep("twin-short-formula", "demo", series=series, set=slow, seeds=5)
    first = result.rounds[result.rounds.seed == result.rounds.seed.min()]
    first = first.assign(target_gap_low=np.nan, target_gap_high=np.nan)
    chart = draw(
        first,
        "virtual_time_s",
        "target_gap",
        ["series"],
        title="The digits at a learning rate of 0.02",
        y_title="Proved gap (1 meets the target)",
        log_y=True,
    )
    context.save("twin-short-formula", chart)
    cells = _with_gaps(context, result)
    formula = cells[cells.series == "dynamic"]
    short = bool((formula.gap > 0.01).all() and not formula.target_met.any())
    yield Check(
        "dynamic: its least true gap, reported as missed", f"{formula.gap.min():.4f}", "> 0.01", short
    )
    yield _on_time_and_target(cells[cells.series == "adaptive"], "adaptive")


def importance(context: FigureContext) -> Iterator[Check]:
    """Both papers: the twin's energy with the band shared by data importance, against equal shares."""
    policy = "allocation.policy"
    vary = {DEADLINE: [5, 10, 20, 60], policy: ["equal", "importance"]}
    result = context.sweep("twin-importance", "twin-importance", vary=vary, set=LAST_ONLY, seeds=5)
    title = "Energy spent under adaptive control, by share of the band"
    context.save("twin-importance", result.chart(DEADLINE, "energy_j", title=title, log_x=True, log_y=True))
    equal = result.means[result.means[policy] == "equal"].set_index(DEADLINE).energy_j
    for row in result.gain(policy, "equal", "energy_j").to_dict("records"):
        own = result.cells[result.cells[DEADLINE] == row[DEADLINE]]
        change, error = (row[name] / equal[row[DEADLINE]] for name in ("energy_j", "energy_j_se"))
        yield Check(
            f"energy by importance against equal shares at {row[DEADLINE]:g} s",
            f"{change:+.1%} ± {100 * error:.1f}",
            "any, with deadline and target met",
            bool(own.deadline_met.all() and own.target_met.all()),
        )


FIGURES = {
    "twin-controls": controls,
    "twin-methods": methods,
    "twin-short-formula": short_formula,
    "twin-importance": importance,
}
