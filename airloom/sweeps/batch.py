"""Getting the outcome of every cell: from the disk where it is there, and by running it where not."""

import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from airloom.sweeps.cells import Cell, Outcome, Store, outcome_of, share_runs
from airloom.sweeps.executors import Executor, open_executor
from airloom.sweeps.identity import Identities
from airloom_core.errors import AirloomError, BadInput
from airloom_core.scenario.assumptions import assumptions
from airloom_core.scenario.schema import Scenario
from ap_server.checks import check

_LINE_EVERY_S = 2.0


class Setting(NamedTuple):
    labels: dict[str, Any]
    scenario: Scenario


def describe(labels: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={'' if value is None else value}" for key, value in labels.items())


Checked = dict[tuple[str, str], Scenario | AirloomError]
"""For each setting, the scenario that its runs record, or why it cannot run."""


def _name(setting: Setting) -> tuple[str, str]:
    """A trial of a tuning has the labels of its candidate, and another split."""
    return repr(setting.labels), setting.scenario.evaluation.split


def check_all(settings: Sequence[Setting]) -> Checked:
    """A value that can run in no combination is a mistake, and its error is raised."""
    checked: Checked = {}
    refused, usable = {}, set()
    for setting in settings:
        try:
            if setting.scenario.devices.external:
                raise BadInput("devices.external: a sweep starts every device itself; remove it")
            checked[_name(setting)] = check(setting.scenario)
        except AirloomError as error:
            checked[_name(setting)] = refused[repr(setting.labels)] = error
    for labels, _ in settings:
        if not isinstance(refused.get(repr(labels)), BadInput):
            usable |= {*map(repr, labels.items()), "any"}
    for labels, _ in settings:
        if repr(labels) in refused and not usable >= {*map(repr, labels.items()), "any"}:
            raise refused[repr(labels)]
    return checked


class Batches(ExitStack):
    def __init__(
        self,
        store: Store,
        runtime: str,
        jobs: int | None,
        progress: bool,
        checked: Checked,
    ) -> None:
        super().__init__()
        self._checked = checked
        self._store, self._runtime, self._jobs = store, runtime, jobs
        self._console = Console(
            stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True, quiet=not progress
        )
        self._identities = Identities()
        self._executor: Executor | None = None

    def announce(self, idle: Sequence[str]) -> None:
        """Print the assumptions that all runs share, and the lines about keys without effect."""
        each = [assumptions(one) for one in self._checked.values() if isinstance(one, Scenario)]
        shared = [lines[0] for lines in zip(*each, strict=False) if len(set(lines)) == 1]
        for line in (*shared, *idle):
            self._console.print(line)

    def outcomes(self, stage: str, settings: Sequence[Setting], seeds: Sequence[int]) -> list[list[Outcome]]:
        """For each setting, the outcome under each seed."""
        known: dict[str, Outcome] = {}
        missing: dict[str, Cell] = {}
        names: list[list[str]] = [[] for _ in settings]
        for seed in seeds:  # seed by seed, so that an interrupted sweep has whole ones
            for n, setting in enumerate(settings):
                checked = self._checked[_name(setting)]
                scenario = checked if isinstance(checked, Scenario) else setting.scenario
                seeded = scenario.model_copy(update={"seed": seed})
                cell = Cell(self._identities.of(seeded), seeded, describe(setting.labels | {"seed": seed}))
                names[n].append(cell.name)
                refusal = checked if isinstance(checked, AirloomError) else None
                if outcome := outcome_of(refusal) if refusal else self._store.read(cell):
                    known[cell.name] = outcome
                else:
                    missing[cell.name] = cell
        groups = share_runs(missing.values(), self._identities)
        self._console.print(
            f"{stage}: {len(known) + len(missing)} cells, {len(missing)} to do in {len(groups)} runs"
        )
        for outcomes in self._execute(stage, groups) if groups else ():
            known |= outcomes
        return [
            [self._store.with_costs_to_accuracy(known[name], setting.scenario) for name in row]
            for setting, row in zip(settings, names, strict=True)
        ]

    def _execute(self, stage: str, groups: list[list[Cell]]) -> list[dict[str, Outcome]]:
        if self._executor is None:
            self._executor = self.enter_context(closing(open_executor(self._runtime, len(groups))))
        executor, done = self._executor, []
        with (
            ThreadPoolExecutor(self._jobs or executor.slots) as pool,
            self._bar(stage, len(groups)) as advance,
        ):
            try:
                running = {
                    pool.submit(self._store.execute, group, executor, self._identities): group[0]
                    for group in groups
                }
                for future in as_completed(running):
                    cell = running[future]
                    done.append(future.result())
                    if done[-1][cell.name]["status"] == "failed":
                        self._console.print(f"failed: {cell.label}: {done[-1][cell.name]['error']}")
                    advance()
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                executor.interrupt()
                raise
        return done

    @contextmanager
    def _bar(self, stage: str, total: int) -> Iterator[Any]:
        """A bar in a terminal or notebook, and a line now and then in a log."""
        console = self._console
        live = not console.quiet and (console.is_terminal or console.is_jupyter)
        columns = TextColumn(stage), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
        next_line = time.monotonic() + _LINE_EVERY_S
        with Progress(*columns, console=console, transient=True, disable=not live) as bar:
            task = bar.add_task(stage, total=total)

            def advance() -> None:
                nonlocal next_line
                bar.advance(task)
                if not live and time.monotonic() >= next_line:
                    next_line = time.monotonic() + _LINE_EVERY_S
                    console.print(f"{stage}: {bar.tasks[0].completed:.0f} of {total} runs")

            yield advance
