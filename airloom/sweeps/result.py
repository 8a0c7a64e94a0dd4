"""A finished sweep: its tables and its figure."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from airloom.charts.chart import FORMATS, Chart, check_preset
from airloom.markup import SUFFIXES
from airloom.result import Result
from airloom.sweeps.batch import describe
from airloom.sweeps.claiming import claimed
from airloom.sweeps.figure import draw, is_numeric, text_of
from airloom.sweeps.finished import rows_of_runs
from airloom.sweeps.plan import METRICS, TARGET_METRICS
from airloom.sweeps.statistics import over_time, summarise
from airloom.sweeps.table import results_table
from airloom.sweeps.to_accuracy import REACHED, TO_ACCURACY, lower_bounds
from airloom_core.errors import BadInput, Infeasible, RunFailed, suggest
from airloom_core.formats import records
from airloom_core.formats.folder import replacing
from airloom_core.formats.reader import read_frame

ROUND_COLUMNS = tuple(column for column in records.ROUND_COLUMNS if column != "status")
_MOST_LINES = 10
_COUNTS = ("rounds", "blocks_used", "samples_received", "rounds_to_accuracy", "bits_to_accuracy", "bits_sent")
_ABOUT = ("model_sha256", "error", "notes", "run")


def tidy(rows: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> pd.DataFrame:
    """A row for each cell: its `keys`, seed and status, and the metrics that any cell has."""
    found = dict.fromkeys(name for row in rows for name, value in row.items() if value is not None)
    if REACHED in found:  # even if no run reached the target
        found |= dict.fromkeys(metric for metric, whole in TO_ACCURACY.items() if whole in found)
    named = dict.fromkeys((*METRICS, *TARGET_METRICS, *found))
    used = [name for name in named if name in found and name not in (*keys, "seed", "status", *_ABOUT)]
    columns = [*keys, "seed", "status", *used, *_ABOUT]
    plain = [row | {key: _plain(row[key]) for key in keys if key in row} for row in map(dict, rows)]
    return pd.DataFrame(plain, columns=columns).astype({name: "Int64" for name in _COUNTS if name in used})


def _plain(value: Any) -> Any:
    if value is None:
        return "default"
    return value if isinstance(value, bool | int | float | str) else str(value)


def check_axes(
    x: str | None, y: str | None, keys: Sequence[str], metrics: Sequence[str], columns: Sequence[str]
) -> None:
    """`metrics` are figures of whole runs, and `columns` those of rounds.csv."""
    if x is not None and x not in (*keys, *columns):
        raise BadInput(f"x: {x} is no varied key or column of rounds.csv; {suggest(x, (*keys, *columns))}")
    known = [*metrics, *columns] if x is None else metrics if x in keys else columns
    if y is not None and y not in known:
        raise BadInput(f"y: there is no such metric as {y}; {suggest(y, known)}")


class SweepResult:
    """The tables are pandas data frames. In a notebook the result shows as its figure."""

    def __init__(
        self,
        folder: Path,
        cells: pd.DataFrame,
        keys: Sequence[str],
        *,
        runs: Path,
        tuning: pd.DataFrame | None,
        x: str | None,
        y: str | None,
    ) -> None:
        self.folder, self.keys, self._runs, self._x = folder, list(keys), runs, x
        self.cells = cells
        """results.csv: a row for each setting and seed."""
        self.tuning = tuning
        """tuning.csv: a row for each candidate and tuning seed, scored on the validation split."""
        self._y = y or ("accuracy" if "accuracy" in cells else "loss")
        self._settings = list(cells.columns[: cells.columns.get_loc("seed")])
        self._metrics = list(cells.columns[len(self._settings) + 2 : -len(_ABOUT)])
        self._point = self._numbered(self.keys)

    @classmethod
    def of_runs(
        cls,
        runs: Mapping[str, Iterable[Result | str | PathLike[str]]],
        out: str | PathLike[str],
        *,
        x: str | None = None,
        y: str | None = None,
        target_accuracy: float | None = None,
        preset: str | None = None,
    ) -> Self:
        """The tables and the figure of a sweep, from runs that are already finished, such as episodes.

        `runs` has the results or folders of each series, one for each seed. The rest is as in `airloom.sweep`.
        """
        check_preset(preset)
        folder = Path(out).resolve()
        cells = tidy(rows_of_runs(runs, folder, target_accuracy), ["series"])
        result = cls(folder, cells, ["series"], runs=folder, tuning=None, x=x, y=y)
        with claimed(folder):
            result.write(True, "", preset, named=True)
        return result

    def _numbered(self, keys: Sequence[str]) -> pd.Series:
        """Each cell's combination of `keys`, as a number."""
        labels = [repr([row[key] for key in keys]) for row in self.cells.to_dict("records")]
        return pd.Series(pd.factorize(pd.Series(labels))[0], self.cells.index, name="point")

    @property
    def failures(self) -> pd.DataFrame:
        """The cells that failed, those of the tuning too, each with its `error`."""
        every = pd.concat([self.cells, self.tuning], ignore_index=True)
        return every[every.status == "failed"]

    def raise_if_failed(self) -> None:
        """Raise `RunFailed` if any cell failed, or `Infeasible` if none had a plan."""
        if failures := self.failures.to_dict("records"):
            lines = [
                f"{len(failures)} cells failed; the others are kept, and the same command tries these again"
            ]
            for cell in failures[:_MOST_LINES]:
                lines.append(f"{self._name(cell)}: {cell['error'].splitlines()[-1]}")
            raise RunFailed("\n".join(lines))
        if (self.cells.status == "infeasible").all():
            raise Infeasible(self.cells.error.iloc[-1])

    @cached_property
    def means(self) -> pd.DataFrame:
        """means.csv: a row for each setting. `seeds` counts the cells behind it, and `missing` the others."""
        completed = (self.cells.status == "completed").groupby(self._point)
        settings = (
            self.cells[self._settings].set_index(self._point).loc[lambda table: ~table.index.duplicated()]
        )
        counted = settings.assign(seeds=completed.sum(), missing=completed.size() - completed.sum())
        if REACHED in self.cells:
            counted["reached"] = self.cells[REACHED].eq(True).groupby(self._point).sum()
        means = counted.join(summarise(self.cells, [self._point], self._metrics))
        return means.join(lower_bounds(self.cells, self._point)).reset_index(drop=True)

    def gain(self, key: str, baseline: Any, metric: str | None = None) -> pd.DataFrame:
        """How far each setting is above the one with `key` = `baseline`, paired seed by seed."""
        metric = metric or self._y
        check_axes(None, metric, self.keys, self._metrics, ())
        if key not in self.keys or not (base := self.cells[key] == _plain(baseline)).any():
            raise BadInput(f"the sweep has no setting with {key} = {baseline!r}")
        pair = self._numbered([*(other for other in self.keys if other != key), "seed"])
        score = self.cells[metric].astype(float)
        gains = (score - pair.map(score[base].set_axis(pair[base])))[~base]
        table = summarise(gains.to_frame(metric), [self._point[~base]], [metric])
        return self.means[self._settings].join(table, how="inner").reset_index(drop=True)

    @cached_property
    def rounds(self) -> pd.DataFrame:
        """The rounds.csv of every completed cell, one below the other."""
        tables = []
        for n, cell in self.cells[self.cells.status == "completed"].iterrows():
            table = read_frame(self._runs / cell["run"], "rounds").drop(columns="status")
            labels = {key: cell[key] for key in (*self._settings, "seed")}
            tables.append(table[table.blocks_used <= cell["blocks_used"]].assign(**labels, cell=n))
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def _columns(self) -> list[str]:
        """The numbers of rounds.csv, those that the runs named themselves included."""
        labels = (*self._settings, "seed", "cell")
        own = [name for name in self.rounds.select_dtypes("number") if name not in labels]
        return list(dict.fromkeys([*ROUND_COLUMNS, *own]))

    def curves(self, x: str = "round", y: str | None = None) -> pd.DataFrame:
        """The means of two columns of rounds.csv at each evaluation that every seed of a setting reached.

        Over `virtual_time_s`, it is the mean of each seed's latest `y` at the same times.
        """
        y = y or self._y
        check_axes(x, y, (), (), self._columns)
        rows = self.rounds.dropna(subset=[x, y])
        if x == "virtual_time_s" != y and len(rows):
            settings = rows.groupby(rows.cell.map(self._point), sort=False)
            rows = pd.concat([over_time(runs, x, y) for _, runs in settings], ignore_index=True)
        by = [rows.cell.map(self._point).rename("point"), rows.groupby("cell").cumcount().rename("step")]
        table = summarise(rows, by, list(dict.fromkeys([x, y])))
        table = table.assign(reached=rows.groupby(by).size()).reset_index()
        table = table.join(self.means[[*self._settings, "seeds"]], on="point")
        columns = dict.fromkeys([*self._settings, x, y, f"{y}_se", f"{y}_low", f"{y}_high"])
        return table.loc[table.reached == table.seeds, list(columns)].reset_index(drop=True)

    def _axes(self, x: str | None, y: str | None) -> tuple[str, str]:
        """What `chart` draws, with the sweep's own choice or the usual one in place of None."""
        x, y = x or self._x, y or self._y
        of_runs = [*dict.fromkeys([*METRICS, *TARGET_METRICS, *self._metrics])]
        if x is None:
            numeric = (key for key in self._varied if is_numeric(self.means[key]))
            x = next(numeric, [*self._varied, "round"][0]) if y in of_runs else "round"
        by_round = x not in self.keys
        check_axes(x, y, self.keys, of_runs, self._columns if by_round else ())
        if y not in (self.rounds.dropna(axis=1, how="all") if by_round else self.means):
            hint = "; give the sweep a target_accuracy" * (y in TARGET_METRICS and REACHED not in self.cells)
            raise BadInput(f"y: no cell of this sweep has a value of {y}{hint}")
        return x, y

    @property
    def _varied(self) -> list[str]:
        return [key for key in self.keys if self.means[key].nunique() > 1] or self.keys

    def chart(self, x: str | None = None, y: str | None = None, **style: Any) -> Chart:
        """`y` against a varied key, or against a column of rounds.csv such as `round`.

        `style` takes `title`, `subtitle`, `x_title`, `y_title`, `log_x` and `log_y`.
        """
        if not self.keys and (y or self._y) in TARGET_METRICS and (y or self._y) in self.means:
            return draw(self.means.assign(series="all runs"), "series", y or self._y, [], **style)
        x, y = self._axes(x, y)
        table = self.means if x in self.keys else self.curves(x, y)
        return draw(table, x, y, [key for key in self._varied if key != x], **style)

    def table(self, format: str = "markdown", metrics: Sequence[str] | str | None = None) -> str:
        """The means as a `markdown` or `latex` table. By default: the sweep's `y`, time and energy."""
        if metrics is None:
            costs = list(TO_ACCURACY)[:3] if "reached" in self.means else ["virtual_time_s", "energy_j"]
            metrics = [name for name in dict.fromkeys([self._y, *costs]) if name in self._metrics]
        metrics = [metrics] if isinstance(metrics, str) else metrics
        for name in metrics:
            check_axes(None, name, self.keys, self._metrics, ())
        return results_table(self.means, self._settings, metrics, format)

    def write_tables(self) -> bool:
        """Write the tables' files, and say whether the results differ from those that were there."""
        results = self.folder / "results.csv"
        before = results.read_bytes() if results.exists() else None
        for name, table in (("results", self.cells), ("means", self.means), ("tuning", self.tuning)):
            if table is None:
                (self.folder / f"{name}.csv").unlink(missing_ok=True)
                continue
            text = table.select_dtypes(exclude=["number", "bool"]).map(_inert)
            with replacing(self.folder / f"{name}.csv") as file:
                table.assign(**dict(text.items())).to_csv(file, index=False, lineterminator="\n")
        for format, suffix in SUFFIXES.items():
            with replacing(self.folder / f"table.{suffix}") as file:
                file.write(f"{self.table(format)}\n".encode())
        return results.read_bytes() != before

    def write(self, figure: bool, title: str, preset: str | None, *, named: bool) -> None:
        """Write the tables and the figure. If the user `named` an axis, it is checked even without a figure."""
        if self.write_tables():  # the old figure is of other results
            for kind in FORMATS:
                (self.folder / f"figure.{kind}").unlink(missing_ok=True)
        if (self.cells.status == "completed").any() and (figure or named):
            chart = self.chart(title=title)
            if figure:
                chart.save_all(self.folder / "figure", preset)

    def __str__(self) -> str:
        means, y = self.means, self._y
        table = means[self._settings].map(lambda value: "" if pd.isna(value) else text_of(value))
        table["seeds"] = [
            f"{n} of {n + lost}" if lost else n for n, lost in zip(means.seeds, means.missing, strict=True)
        ]
        if y in means and y not in TO_ACCURACY:
            scale, form = (100, "{:.2f}") if y == "accuracy" else (1, "{:.4g}")
            for title, column in (
                (y + " %" * (scale > 1), means[y]),
                ("± (95%)", means[f"{y}_high"] - means[y]),
            ):
                table[title] = ["-" if pd.isna(value) else form.format(value * scale) for value in column]
        if "reached" in means:
            table = table.assign(**_costs_to_accuracy(means, y))
        infeasible = int((self.cells.status == "infeasible").sum())
        notes = [f"{infeasible} cells have no feasible plan"] * bool(infeasible)
        if "reached" in means and (means.reached < means.seeds).any():
            notes.append("> marks a lower bound: a run that missed the target counts with all that it took")
        return "\n".join([table.to_string(index=False), *notes, *self._notes(), f"folder: {self.folder}"])

    def _notes(self) -> list[str]:
        """The runs' own notes. One that not all runs have says which it is about."""
        told: dict[str, list[str]] = {}
        for cell in self.cells[self.cells.notes.notna()].to_dict("records"):
            for line in cell["notes"].splitlines():
                told.setdefault(line, []).append(self._name(cell))
        lines = []
        for line, (first, *others) in list(told.items())[:_MOST_LINES]:
            where = f" ({first}{f', and {len(others)} more' * bool(others)})"
            lines.append(f"note: {line}{where * (1 + len(others) < len(self.cells))}")
        return lines

    def _name(self, cell: Mapping[Any, Any]) -> str:
        return describe({key: cell[key] for key in (*self._settings, "seed") if pd.notna(cell[key])})

    __repr__ = __str__

    def _repr_svg_(self) -> str | None:
        return self.chart().render("svg").decode() if (self.cells.status == "completed").any() else None


def _costs_to_accuracy(means: pd.DataFrame, y: str) -> dict[str, list[str]]:
    """Columns of the printed table."""

    def cost(row: Mapping[str, Any], metric: str) -> str:
        if pd.isna(bound := row[f"{metric}_at_least"]):
            return "-"
        if pd.isna(row[metric]):
            return f"> {bound:.4g}" if row["reached"] < row["seeds"] else "-"
        reach = row[f"{metric}_high"] - row[metric]
        return f"{row[metric]:.4g}" + f" ± {reach:.2g}" * (metric == y and pd.notna(reach))

    rows = means.to_dict("records")
    shown = [metric for metric in TO_ACCURACY if metric in means and metric in (y, *list(TO_ACCURACY)[:3])]
    reached = [f"{row['reached']} of {row['seeds'] + row['missing']}" for row in rows]
    return {"reached": reached} | {metric: [cost(row, metric) for row in rows] for metric in shown}


def _inert(value: Any) -> Any:
    """Text that a spreadsheet would take for a formula gets a quote in front."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
