"""A finished run, as Python sees it."""

from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airloom.charts.words import count, describe
from airloom.report.page import REPORT
from airloom.report.record import Record, read_summary
from airloom.report.tally import VehicleTally
from airloom_core.arrays import Array
from airloom_core.errors import BadInput
from airloom_core.formats.folder import RunFolder
from airloom_core.formats.reader import count_senders, read_frame

if TYPE_CHECKING:
    from pandas import DataFrame

    from airloom.charts.chart import Chart
    from airloom.trained import TrainedModel

_MOST_VEHICLES = 10


class Result:
    """Opens a run folder. The entries of summary.json are attributes too: `result.accuracy`."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).resolve()
        self.scenario = RunFolder(self.folder).scenario()
        summary = read_summary(self.folder)
        if summary is None:
            raise BadInput(f"{folder} has no summary.json: its run is still going, or needs `airloom resume`")
        self.summary: dict[str, Any] = summary

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["summary"][name]
        except KeyError:
            hint = f"; use table({name!r})" if name in ("transmissions", "vehicles") else ""
            raise AttributeError(f"a Result has no {name}{hint}") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.summary]

    def table(self, name: str) -> "DataFrame":
        """Read a table of the run folder, such as `rounds`, `devices`, `transmissions`, `uavs` or `vehicles`.

        Every number is exactly as it was recorded.
        """
        names = sorted(path.stem for path in self.folder.glob("*.csv"))
        if name not in names:
            raise BadInput(f"{self.folder} has no table {name!r}; it has {', '.join(names) or 'none'}")
        return read_frame(self.folder, name)

    @cached_property
    def model(self) -> "TrainedModel":
        """The trained model, with the encoding of the data that it was trained on."""
        from airloom.trained import TrainedModel

        if self.summary["model_sha256"] is None:
            raise BadInput(
                f"{self.folder} has no model: its run ended early; `airloom resume` goes on with it"
            )
        return TrainedModel(RunFolder(self.folder).model, self.scenario)

    def predict(self, rows: Any) -> Array:
        """Predict the labels of raw rows, which are first encoded as the training rows were."""
        return self.model.predict(rows)

    def parameters(self) -> list[Array]:
        """The trained model of Flower clients, as the list of arrays that they take."""
        return self.model.parameters()

    def state_dict(self) -> dict[str, Any]:
        """The weights of the trained PyTorch model, in the form that your module's `load_state_dict` takes."""
        return self.model.state_dict()

    @cached_property
    def charts(self) -> "dict[str, Chart]":
        """The report's charts by name. Each shows in a notebook, and has `save`."""
        from airloom.report import panels

        return panels.of_run(Record(self.folder), own_samples=True).charts()

    def compare(self, *others: "Result") -> "dict[str, Chart]":
        """The charts of this run and others together."""
        from airloom.report import content, panels

        return panels.of_runs(content.named([run.folder for run in (self, *others)])).charts()

    def __str__(self) -> str:
        sender_count = count_senders(self.folder, self.scenario.devices.count)
        lines = describe(self.summary, self.scenario, sender_count) | {"folder": str(self.folder)}
        if (self.folder / REPORT).is_file():
            lines["report"] = str(self.folder / REPORT)
        return "\n".join([*self._vehicle_lines(), *(f"{name:<12}{text}" for name, text in lines.items())])

    def _vehicle_lines(self) -> list[str]:
        vehicles = VehicleTally(self.folder, self.scenario.devices.count)
        vehicles.catch_up()
        if not vehicles.by_route.any():
            return []
        rows = vehicles.table(_MOST_VEHICLES)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        if others := self.scenario.devices.count - len(rows) + 1:
            lines.append(f"and {count(others, 'vehicle')} that used less energy, in vehicles.csv")
        return [*lines, ""]

    __repr__ = __str__
