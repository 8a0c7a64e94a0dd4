"""The `[evaluation]` table."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from airloom_core.scenario.declarations import ALWAYS, Synonyms
from airloom_core.scenario.section import Section

PER_DEVICE_COLUMNS = ("device_accuracy_mean", "device_accuracy_worst", "device_accuracy_spread")


def _listed(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def column_of(metric: str) -> str:
    return metric.rpartition(":")[2]


class Evaluation(Section):
    """What is measured of the model, and on which rows."""

    split: Annotated[Literal["test", "validation"], ALWAYS] = "test"
    """The held-out rows on which the model is evaluated. Tune on `validation`, and report on `test`."""
    metrics: Annotated[list[str], BeforeValidator(_listed), ALWAYS, Synonyms("scoring", "metric")] = Field(
        default_factory=list, max_length=100
    )
    """Further scores: scikit-learn's scorer names, such as `f1_macro`, or `module:name`. Each becomes a
    column of `rounds.csv` and a key of the summary."""
    per_device: Annotated[bool, ALWAYS, Synonyms("per_client")] = False
    """Also measure the accuracy on each device's share of the held-out rows, in `device_accuracy.csv`."""

    @property
    def further_metrics(self) -> list[str]:
        """`metrics` without repeats, and without the one that every run has."""
        return [name for name in dict.fromkeys(self.metrics) if name != "accuracy"]

    @property
    def columns(self) -> list[str]:
        """What these keys add to rounds.csv and to the summary."""
        return [*map(column_of, self.further_metrics), *(PER_DEVICE_COLUMNS if self.per_device else ())]
