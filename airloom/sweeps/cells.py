"""The cells on disk. A cell is one setting under one seed; `NAME.json` is there once it is finished."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airloom.sweeps.executors import Executor
from airloom.sweeps.identity import Identities, has_builtin_sample_policy
from airloom.sweeps.opened import opened_files_changed
from airloom.sweeps.plan import METRICS
from airloom.sweeps.to_accuracy import measure
from airloom_core.errors import AirloomError, BadInput, Infeasible, RunFailed
from airloom_core.formats.folder import RunFolder, replacing
from airloom_core.formats.reader import read_frame
from airloom_core.scenario.schema import Scenario

Outcome = dict[str, Any]
"""`status` (`completed`, `infeasible` or `failed`), `error`, `notes`, `run` (its folder's name) and the metrics."""

_KEPT = (*METRICS, "model_sha256")
_NO_METRICS = ("format_version", "devices", "seed", "series", "run")


@dataclass(frozen=True)
class Cell:
    name: str
    scenario: Scenario
    label: str
    """What it is called in messages."""


def outcome_of(error: AirloomError) -> Outcome:
    return {"status": "infeasible" if isinstance(error, Infeasible) else "failed", "error": str(error)}


def completed(run: str, summary: Mapping[str, Any], scores: Mapping[Any, Any]) -> Outcome:
    """The `scores` are the run's `summary`, or what it recorded at a smaller budget."""
    numbers = [key for key, value in summary.items() if isinstance(value, int | float)]
    kept = [*_KEPT, *(key for key in numbers if key not in _NO_METRICS)]
    about = {"status": "completed", "run": run, "notes": "\n".join(scores.get("notes", ()))}
    return about | {key: scores.get(key) for key in kept}


def share_runs(cells: Iterable[Cell], identities: Identities) -> list[list[Cell]]:
    """Group the cells that one run answers, the longest first.

    A built-in centralized policy does not know its budget, so a short run is the start of a longer one.
    """
    groups = defaultdict(list)
    for cell in cells:
        shared = has_builtin_sample_policy(cell.scenario) and cell.scenario.allocation.blocks
        groups[identities.of(cell.scenario, "allocation.blocks") if shared else cell.name].append(cell)
    return [
        sorted(group, key=lambda cell: -(cell.scenario.allocation.blocks or 0)) for group in groups.values()
    ]


def _answering(scenario: Scenario, shorter: list[Cell]) -> Scenario:
    """The scenario, recording the results of the `shorter` cells on its way."""
    if not shorter:
        return scenario
    budgets = {cell.scenario.allocation.blocks or 0 for cell in shorter} | {*scenario.allocation.also_at}
    allocation = scenario.allocation.model_copy(update={"also_at": sorted(budgets)})
    return scenario.model_copy(update={"allocation": allocation})


class Store:
    def __init__(self, folder: Path, target_accuracy: float | None = None) -> None:
        self.folder, self._target_accuracy = folder, target_accuracy

    def with_costs_to_accuracy(self, outcome: Outcome, scenario: Scenario) -> Outcome:
        """They are read from the run's tables and not kept, so another target needs no new run."""
        target = self._target_accuracy or scenario.training.stop_at_accuracy
        if not target or outcome["status"] != "completed":
            return outcome
        if outcome.get("accuracy") is None:
            raise BadInput("target_accuracy: the labels are numbers, not classes, so there is no accuracy")
        return outcome | measure(self.folder / outcome["run"], target, outcome["rounds"])

    def read(self, cell: Cell) -> Outcome | None:
        try:
            outcome = json.loads((self.folder / f"{cell.name}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        if not isinstance(outcome, dict) or "status" not in outcome:
            return None
        run_folder = self.folder / str(outcome.get("run"))
        kept = (run_folder / "rounds.csv").exists() or outcome["status"] != "completed"
        return outcome if kept and not opened_files_changed(run_folder) else None

    def execute(self, group: list[Cell], executor: Executor, identities: Identities) -> dict[str, Outcome]:
        """Execute one run, and keep the outcomes of its cells. A failure is not kept, so it is tried again."""
        longest, *shorter = group
        for cell in group:  # an outcome that is out of date must not outlive a run that fails
            (self.folder / f"{cell.name}.json").unlink(missing_ok=True)
        folder = RunFolder(self.folder / longest.name)
        try:
            try:
                self._finish(folder, _answering(longest.scenario, shorter), executor)
            finally:
                if changed := identities.changed_input(longest.scenario):
                    shutil.rmtree(folder.path, ignore_errors=True)
                    raise RunFailed(f"{changed} changed during the sweep; start the sweep again")
            outcomes = self._collect(folder, group)
        except AirloomError as error:
            outcomes = {cell.name: outcome_of(error) | {"run": longest.name} for cell in group}
        for name, outcome in outcomes.items():
            if outcome["status"] != "failed":
                with replacing(self.folder / f"{name}.json") as file:
                    file.write(json.dumps(outcome).encode())
        return outcomes

    def _finish(self, folder: RunFolder, scenario: Scenario, executor: Executor) -> None:
        with suppress(BadInput):  # a run too damaged to go on starts again
            unfinished = folder.checkpoint.exists() and not folder.is_completed()
            if unfinished and folder.scenario() == scenario and not opened_files_changed(folder.path):
                executor.execute(folder.path)
                return
        shutil.rmtree(folder.path, ignore_errors=True)
        folder.create(scenario)
        executor.execute(folder.path)

    def _collect(self, folder: RunFolder, group: list[Cell]) -> dict[str, Outcome]:
        folder.checkpoint.unlink(missing_ok=True)
        summary, earlier = folder.summary() or {}, {}
        if len(group) > 1:
            for row in read_frame(folder.path, "budgets").to_dict("records"):
                earlier[row["blocks_used"]] = row
        outcomes = {}
        for cell in group:
            # A run that converged or ran out of samples is the same under any larger budget.
            scores = summary if cell is group[0] else earlier.get(cell.scenario.allocation.blocks, summary)
            outcomes[cell.name] = completed(folder.path.name, summary, scores)
        return outcomes
