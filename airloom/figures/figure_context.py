"""What a figure is made with.

A figure is a function that takes a `FigureContext`, saves its charts there and yields its `Check`s. The first
line of its docstring is what `airloom reproduce --list` shows.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from airloom.charts.chart import Chart
from airloom.loading import ScenarioLike
from airloom.sweeps.plan import read_plan
from airloom.sweeps.result import SweepResult
from airloom.sweeps.sweeping import sweep

SWEEPS = Path(__file__).parent / "sweeps"


class Check(NamedTuple):
    what: str
    measured: str
    wanted: str
    met: bool


@dataclass
class FigureContext:
    folder: Path
    """Where every figure's files go."""
    seeds: int | None = None
    """In place of each sweep's own number."""
    options: dict[str, Any] = field(default_factory=dict)
    """`jobs`, `runtime` and `progress`, for every sweep."""
    preset: str | None = None
    """A journal's style for the saved figures."""
    results: list[SweepResult] = field(default_factory=list)
    saved: list[Path] = field(default_factory=list)

    def sweep(self, name: str, source: ScenarioLike | None = None, **arguments: Any) -> SweepResult:
        """Run the bundled sweep `name`, or else `source`, into the folder `name`. All figures share their cells."""
        source = SWEEPS / f"{name}.toml" if source is None else source
        if self.seeds:
            own = arguments.get("tune_seeds") or read_plan(source).tune_seeds
            arguments |= {
                "seeds": self.seeds,
                "tune_seeds": min(own, self.seeds) if isinstance(own, int) else own,
            }
        result = sweep(
            source,
            out=self.folder / name,
            cells=self.folder / "cells",
            figure=False,
            **self.options | arguments,
        )
        self.results.append(result)
        result.raise_if_failed()
        return result

    def save(self, name: str, chart: Chart) -> None:
        """Write `name`.pdf, .svg and .png."""
        self.saved += chart.save_all(self.folder / name, self.preset)


Figure = Callable[[FigureContext], Iterable[Check] | None]
