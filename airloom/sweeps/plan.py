"""What a sweep asks for, and the points of its grid."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from airloom.loading import Loaded, ScenarioLike, bundled, find_file, load
from airloom.sweeps.to_accuracy import REACHED, TO_ACCURACY
from airloom_core.errors import BadInput, suggest
from airloom_core.scenario.files import broken_rule, dotted, read_toml
from airloom_core.scenario.keys import KEYS
from airloom_core.scenario.schema import Scenario

MAX_CELLS = 100_000
FIRST_TUNING_SEED = 1_000_000
METRICS = (
    *("accuracy", "loss", "rounds", "blocks_used", "samples_received", "energy_j", "compute_energy_j"),
    *("radio_energy_j", "planned_energy_j", "virtual_time_s", "deadline_met", "target_met", "wall_time_s"),
)
"""Those that any run may have. A summary's other numbers are metrics too."""
TARGET_METRICS = (REACHED, *TO_ACCURACY, "bits_sent")
_HIGHER_IS_BETTER = ("accuracy", "deadline_met", "target_met", REACHED)


def _dotted(table: Any, prefix: str = "") -> Any:
    """TOML reads `channel.snr_db = 4` as nested tables; a sweep wants the dotted key back."""
    if not isinstance(table, Mapping):
        return table
    flat: dict[str, Any] = {}
    for key, value in table.items():
        nested = isinstance(value, Mapping)
        flat |= _dotted(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def _listed(values: Any) -> Any:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        return values
    some = itertools.islice(values, MAX_CELLS + 1)
    items = [item.tolist() if hasattr(item, "tolist") else item for item in some]
    distinct = {repr(float(item) if type(item) is int and abs(item) < 2**53 else item) for item in items}
    if len(distinct) < len(items):
        raise ValueError("a value is given twice")
    return items


def _changes(table: Any) -> Any:
    return dotted(table) if isinstance(table, Mapping) else table


Changes = Annotated[dict[str, Any], BeforeValidator(_changes)]
Values = Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]
Grid = Annotated[dict[str, Values], BeforeValidator(_dotted)]
Seeds = Annotated[int | list[int], BeforeValidator(_listed)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Series(_Part):
    """One line of the figure. Its `set` wins over the sweep's `vary`, and its `vary` gives other values."""

    set: Changes = Field(default_factory=dict)
    vary: Grid = Field(default_factory=dict)
    tune: Grid = Field(default_factory=dict)


@dataclass(frozen=True)
class Point:
    """One setting, which every seed runs."""

    labels: dict[str, Any]
    """Its series, if there are any, and its value of each varied key."""
    changes: dict[str, Any]
    tune: dict[str, list[Any]] = field(default_factory=dict)


class SweepPlan(_Part):
    """The keys of a sweep file, which are also the arguments of `airloom.sweep`."""

    scenario: Any
    description: str = ""
    set: Changes = Field(default_factory=dict)
    vary: Grid = Field(default_factory=dict)
    series: dict[str, Series] = Field(default_factory=dict)
    tune: Grid = Field(default_factory=dict)
    seeds: Seeds = 5
    tune_seeds: Seeds = 3
    x: str | None = None
    y: str | None = None
    target_accuracy: float | None = Field(default=None, gt=0, le=1)

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        for name, seeds in (("seeds", self.seeds), ("tune_seeds", self.tune_seeds)):
            if _count(seeds) < 1:
                raise ValueError(f"{name}: at least one is needed")
        cells = 0
        for name, series in self._lines().items():
            tune = self.tune | series.tune
            keys = [key for linked in (*self.vary, *tune) for key in linked.split("+")]
            if "seed" in keys or "seed" in series.set:
                raise ValueError("seed: every setting runs on the same seeds; choose them with `seeds`")
            if twice := [key for key in keys if keys.count(key) > 1]:
                raise ValueError(f"{twice[0]}: it is varied or tuned twice; keep one")
            if both := series.set.keys() & {*unlinked(series.tune), *series.vary}:
                raise ValueError(f"series.{name}: it sets {min(both)} and varies or tunes it too; keep one")
            if alone := series.vary.keys() - self.vary.keys():
                raise ValueError(
                    f"series.{name}.vary: the sweep itself does not vary {min(alone)}; add it there"
                )
            trials = _size(tune) * _count(self.tune_seeds) if tune else 0
            cells += _size(self.vary | series.vary) * (_count(self.seeds) + trials)
        if cells > MAX_CELLS:
            raise ValueError(f"the sweep has {cells:,} cells; the limit is {MAX_CELLS:,}")
        return self

    def _lines(self) -> dict[str, Series]:
        return self.series or {"": Series()}

    def points(self) -> list[Point]:
        """A key that a series sets is neither varied nor tuned there, and its labels show the value that it has."""
        points = []
        for name, series in self._lines().items():
            vary = self.vary | series.vary
            held: dict[str, Any] = {}
            for linked in vary:
                if linked in series.set:
                    vary[linked] = [series.set[linked]]
                held |= {key: series.set[key] for key in linked.split("+") if key in series.set}
            held |= {key: series.set[key] for key in self.tune if key in series.set}
            tune = {key: values for key, values in self.tune.items() if key not in held} | series.tune
            for values in combinations(vary):
                labels = ({"series": name} if self.series else {}) | labelled(values | held)
                points.append(Point(labels, self.set | unlinked(values) | series.set, tune))
        return points

    def load(self, changes: Mapping[str, Any]) -> Loaded:
        """A method that any series sets is implied in none, so that a series without it stays the baseline."""
        return load(self.scenario, changes, [key for series in self.series.values() for key in series.set])

    def seed_lists(self, first: int) -> tuple[list[int], list[int]]:
        """The seeds to report on and those to tune on. Counted ones start from the scenario's, `first`."""
        reported, tuning = (
            list(range(start, start + seeds)) if isinstance(seeds, int) else seeds
            for start, seeds in ((first, self.seeds), (first + FIRST_TUNING_SEED, self.tune_seeds))
        )
        if not all(0 <= seed < 2**63 for seed in reported + tuning):
            raise BadInput("seeds: each should be from 0 to 2^63 - 1")
        if shared := {*reported} & {*tuning}:
            raise BadInput(f"tune_seeds: seed {min(shared)} is reported on too; tune on other seeds")
        return reported, tuning


def _count(seeds: int | list[int]) -> int:
    return seeds if isinstance(seeds, int) else len(seeds)


def _size(grid: Mapping[str, list[Any]]) -> int:
    return math.prod(map(len, grid.values()))


def combinations(grid: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))


def labelled(values: Mapping[str, Any]) -> dict[str, Any]:
    """A user's class or function goes by its name."""
    return {key: getattr(value, "__name__", value) for key, value in values.items()}


def unlinked(values: Mapping[str, Any]) -> dict[str, Any]:
    """Keys joined by `+` take each value together."""
    return {key: value for linked, value in values.items() for key in linked.split("+")}


def merit(metric: str, value: float) -> float:
    """Of a summary's further numbers, scores count upwards, and costs, spreads and privacy's ε downwards."""
    is_cost = metric in (*METRICS, *TARGET_METRICS, "epsilon", "device_accuracy_spread") or metric.endswith(
        ("_s", "_j")
    )
    return -value if is_cost and metric not in _HIGHER_IS_BETTER else value


def read_plan(source: ScenarioLike, **given: Any) -> SweepPlan:
    """The plan of a sweep file or a scenario, with what is `given` added to it or put in its place."""
    keys: dict[str, Any] = {"scenario": source}
    if not isinstance(source, Scenario | Mapping):
        path = find_file(source)
        if "scenario" in (tables := read_toml(path)):
            keys = tables
            if not isinstance(keys["scenario"], str):
                raise BadInput(f"{path}: scenario should be a bundled name or the path of a file")
            if keys["scenario"] not in bundled():
                keys["scenario"] = path.parent / keys["scenario"]
            _anchor_paths(keys, path.parent)
    for name, value in given.items():
        if isinstance(value, Mapping) and isinstance(keys.get(name), dict):
            spelled = _changes if name == "set" else _dotted
            keys[name] = (
                keys[name] | dict(value) if name == "series" else spelled(keys[name]) | spelled(value)
            )
        elif value is not None:
            keys[name] = value
    try:
        plan = SweepPlan.model_validate(keys)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(str(part) for part in fault["loc"] if part not in ("int", "list[int]"))
        if fault["type"] == "extra_forbidden":
            known = Series.model_fields if len(fault["loc"]) > 1 else SweepPlan.model_fields
            raise BadInput(
                f"{key}: a sweep has no such key; {suggest(str(fault['loc'][-1]), known)}"
            ) from None
        message = broken_rule(fault)
        raise BadInput(f"{key}: {message}" if key else message) from None
    taken = unlinked(plan.vary | plan.tune)
    for series in plan.series.values():
        taken |= unlinked(series.tune) | series.set
    if lost := dotted(given.get("set") or {}).keys() & taken.keys():
        raise BadInput(f"{min(lost)}: it is set, but also varied, tuned or set by a series; keep one")
    return plan


_PATH_NAMES = {key.rpartition(".")[2] for key, about in KEYS.items() if "Path" in str(about.field.annotation)}


def _anchor_paths(table: dict[str, Any], folder: Path) -> None:
    """Make the paths of a sweep file relative to that file, as those of a scenario are."""
    for name, value in table.items():
        if isinstance(value, dict):
            _anchor_paths(value, folder)
        elif name.rpartition(".")[2] in _PATH_NAMES:
            items = value if isinstance(value, list) else [value]
            paths = [
                str(folder / Path(item).expanduser()) if isinstance(item, str) else item for item in items
            ]
            table[name] = paths if isinstance(value, list) else paths[0]
