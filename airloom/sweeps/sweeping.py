"""Running a sweep: tune on the validation split if asked, then report on fresh seeds."""

import re
import zlib
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any

from airloom.charts.chart import check_preset
from airloom.loading import Loaded, ScenarioLike, bundled, find_file
from airloom.places import default_folder
from airloom.running import Options
from airloom.sweeps.batch import Batches, Setting, check_all
from airloom.sweeps.cells import Outcome, Store
from airloom.sweeps.claiming import claimed
from airloom.sweeps.plan import (
    METRICS,
    TARGET_METRICS,
    Point,
    SweepPlan,
    combinations,
    labelled,
    merit,
    read_plan,
    unlinked,
)
from airloom.sweeps.result import ROUND_COLUMNS, SweepResult, check_axes, tidy
from airloom_core.effect import describe_idle, idle_in_all, idle_keys, refuse_idle
from airloom_core.errors import BadInput, suggest
from airloom_core.formats.migrations import ADDED_TO_SUMMARY
from airloom_core.own_code import named_modules
from airloom_core.scenario.schema import Scenario

Row = dict[str, Any]


def sweep(
    scenario: ScenarioLike = "demo",
    vary: Mapping[str, Iterable[Any]] | None = None,
    seeds: int | Iterable[int] | None = None,
    set: Mapping[str, Any] | None = None,
    *,
    out: str | PathLike[str] | None = None,
    series: Mapping[str, Mapping[str, Any]] | None = None,
    tune: Mapping[str, Iterable[Any]] | None = None,
    tune_seeds: int | Iterable[int] | None = None,
    x: str | None = None,
    y: str | None = None,
    target_accuracy: float | None = None,
    cells: str | PathLike[str] | None = None,
    jobs: int | None = None,
    runtime: str = "local",
    figure: bool = True,
    preset: str | None = None,
    progress: bool = True,
) -> SweepResult:
    """Run a scenario or a sweep file for every combination of `vary`, under each seed.

    `seeds` is a number of seeds, five by default, or a list of them. `set` changes keys for every run.
    `series` names the lines of the figure, each with its own `set` and `tune`. The keys of `tune` get the values
    that give the best `y` on the validation split. Tuning uses `tune_seeds` other seeds, three by default.

    A cell is one setting under one seed. Finished cells are kept in the folder `cells`, by default inside `out`,
    and only the missing ones are run. A cell that fails is listed in the result's `failures`.

    With `target_accuracy`, or `training.stop_at_accuracy`, the time, energy and bits to reach it are metrics.
    `preset="ieee"` draws the figure for a journal's column.
    """
    Options(runtime=runtime)
    check_preset(preset)
    if jobs is not None and jobs < 1:
        raise BadInput(f"jobs: it should be at least 1, but is {jobs}")
    grid = {
        "vary": vary,
        "seeds": seeds,
        "set": set,
        "series": series,
        "tune": tune,
        "tune_seeds": tune_seeds,
    }
    plan = read_plan(scenario, **grid, x=x, y=y, target_accuracy=target_accuracy)
    points = plan.points()
    keys = ["series"] * bool(plan.series) + list(plan.vary)
    loaded = [
        [plan.load(point.changes | unlinked(values)) for values in combinations(point.tune)]
        for point in points
    ]
    _check_metrics(plan, keys, [one.scenario for options in loaded for one in options])
    candidates = [*map(_candidates, points, loaded)]
    reported, tuning_seeds = plan.seed_lists(candidates[0][0].scenario.seed)
    checked = check_all([setting for options in candidates for setting in options] + _trials(candidates))
    idle = _idle_lines([one for options in loaded for one in options])
    folder = Path(_default_folder(scenario, plan) if out is None else out).resolve()
    runs = folder / "cells" if cells is None else Path(cells).resolve()

    store = Store(runs, plan.target_accuracy)
    with claimed(folder), claimed(runs), Batches(store, runtime, jobs, progress, checked) as batches:
        batches.announce(idle)
        try:
            chosen, trials = _tune(plan, candidates, tuning_seeds, batches)
            outcomes = iter(batches.outcomes("sweep", [*filter(None, chosen)], reported))
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"Finished cells are kept in {runs}; the same command goes on from there.")
            raise
        rows = []
        for point, setting in zip(points, chosen, strict=True):
            found = next(outcomes) if setting else [_untuned(point, trials)] * len(reported)
            rows += _rows((setting or point).labels, reported, found)
        columns = [*dict.fromkeys(key for point in points for key in (*keys, *point.labels, *point.tune))]
        tuning = tidy(trials, columns) if trials else None
        result = SweepResult(folder, tidy(rows, columns), keys, runs=runs, tuning=tuning, x=plan.x, y=plan.y)
        result.write(figure, plan.description, preset, named=bool(plan.x or plan.y))
    return result


def _check_metrics(plan: SweepPlan, keys: list[str], scenarios: list[Scenario]) -> None:
    """Refuse what can be known wrong before any run. The names of a run's own figures show only afterwards."""
    has_target = plan.target_accuracy or all(one.training.stop_at_accuracy for one in scenarios)
    if plan.y in TARGET_METRICS and not has_target:
        raise BadInput(f"y: {plan.y} needs a target; give target_accuracy, or set training.stop_at_accuracy")
    if any((one.training.stop_at_accuracy or 1) < (plan.target_accuracy or 0) for one in scenarios):
        raise BadInput(
            "target_accuracy: training.stop_at_accuracy is lower, and would end the runs short of it"
        )
    scores = dict.fromkeys(name for one in scenarios for name in one.evaluation.columns)
    metrics = [*METRICS, *TARGET_METRICS, "hover_energy_j", *ADDED_TO_SUMMARY, *scores]
    own = [name for name in (plan.x, plan.y) if name and name not in (*keys, *metrics, *ROUND_COLUMNS)]
    if not any(one.control.policy or named_modules(one) for one in scenarios):
        own = []
    check_axes(plan.x, plan.y, keys, [*metrics, *own], [*ROUND_COLUMNS, *ADDED_TO_SUMMARY, *scores, *own])
    if plan.y and plan.y not in (*metrics, *own) and any(point.tune for point in plan.points()):
        raise BadInput(
            f"y: tuning needs a metric of the whole run, which {plan.y} is not; {suggest(plan.y, METRICS)}"
        )


def _idle_lines(runs: list[Loaded]) -> list[str]:
    """Refuse a changed key that has no effect on any run, and describe such keys of the scenario's file."""
    for key in dict.fromkeys(key for run in runs for key in run.changed):
        changed_in = [run.scenario for run in runs if key in run.changed]
        refuse_idle(idle_in_all(changed_in, [key]), "any run of this sweep")
    return describe_idle(idle_in_all([run.scenario for run in runs], runs[0].stated))


def _candidates(point: Point, loaded: list[Loaded]) -> list[Setting]:
    """The point under each combination of its tuned keys, without those that have no effect on it."""
    found: dict[str, Setting] = {}
    for values, one in zip(combinations(point.tune), loaded, strict=True):
        idle = idle_keys(one.scenario, values.keys() & one.changed)
        used = {key: value for key, value in values.items() if key not in idle}
        found.setdefault(repr(used), Setting(point.labels | labelled(used), one.scenario))
    return list(found.values())


def _tune(
    plan: SweepPlan, candidates: list[list[Setting]], seeds: list[int], batches: Batches
) -> tuple[list[Setting | None], list[Row]]:
    """Each point's best candidate, and the trials. A candidate that fails under any seed is not chosen."""
    tried = _trials(candidates)
    outcomes = batches.outcomes("tuning", tried, seeds) if tried else []
    trials = [
        row for one, found in zip(tried, outcomes, strict=True) for row in _rows(one.labels, seeds, found)
    ]
    has_accuracy = any(row.get("accuracy") is not None for row in trials)
    metric = plan.y or ("accuracy" if has_accuracy else "loss")
    merits = (
        None
        if any(one.get(metric) is None for one in found)
        else merit(metric, fmean(one[metric] for one in found))
        for found in outcomes
    )
    chosen: list[Setting | None] = []
    for options in candidates:
        scored = [(next(merits) if len(options) > 1 else 0.0, setting) for setting in options]
        usable = [(score, setting) for score, setting in scored if score is not None]
        chosen.append(max(usable, key=lambda pair: pair[0])[1] if usable else None)
    return chosen, trials


def _trials(candidates: list[list[Setting]]) -> list[Setting]:
    return [_on_validation(setting) for options in candidates if len(options) > 1 for setting in options]


def _on_validation(setting: Setting) -> Setting:
    scenario = setting.scenario
    evaluation = scenario.evaluation.model_copy(update={"split": "validation"})
    return Setting(setting.labels, scenario.model_copy(update={"evaluation": evaluation}))


def _untuned(point: Point, trials: list[Row]) -> Outcome:
    own = [row for row in trials if point.labels.items() <= row.items()]
    if all(row["status"] == "infeasible" for row in own):
        return {"status": "infeasible", "error": own[0]["error"]}
    return {"status": "failed", "error": "no candidate had a score under every tuning seed; see tuning.csv"}


def _rows(labels: Row, seeds: list[int], outcomes: list[Outcome]) -> list[Row]:
    return [labels | {"seed": seed} | outcome for seed, outcome in zip(seeds, outcomes, strict=True)]


def _default_folder(source: ScenarioLike, plan: SweepPlan) -> Path:
    """The same again with more values or seeds, so that it finds its cells; another under other changes."""
    words = [Path(source).stem if isinstance(source, str | PathLike) else "sweep"]
    words += [key.rpartition(".")[2] for key in plan.vary]
    name = re.sub(r"[^\w-]", "_", "-".join(words))[:100]
    others = [*sorted(map(repr, labelled(plan.set).items())), *plan.tune, *plan.series]
    if not isinstance(source, str | PathLike):
        others.append(repr(source))
    elif source not in bundled():
        others.append(str(find_file(source).resolve()))
    return default_folder("sweeps", f"{name}-{zlib.crc32(repr(others).encode()):08x}" if others else name)
