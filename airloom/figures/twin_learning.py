"""The slides' learning curves: 30 local steps a round on the surrogate, with no deadline."""

from collections.abc import Iterator

import pandas as pd

from airloom.charts.chart import Chart
from airloom.figures.figure_context import Check, FigureContext
from airloom.figures.optimum import Objective
from airloom.loading import load_scenario
from airloom.sweeps.figure import draw
from airloom_core.datasets.loading import load

SLIDES = {"twin.deadline_s": None, "training.l2": 0.0, "training.local_steps": 30, "channel.uplink": "ideal"}
REFERENCE_ACCURACY = {"surrogate, IID": 0.900, "surrogate, non-IID": 0.890, "FedAvg, non-IID": 0.839}


def side_by_side(charts: list[Chart], title: str, width: int = 250) -> Chart:
    """Panels whose lines are the same, with one legend."""
    panels = [{key: value for key, value in chart.spec.items() if key != "config"} for chart in charts]
    for panel in panels[:-1]:
        for layer in panel["layer"]:
            for channel in {"color", "strokeDash", "shape"} & layer["encoding"].keys():
                layer["encoding"][channel] = layer["encoding"][channel] | {"legend": None}
    apart = dict.fromkeys(("color", "strokeDash", "shape"), "independent")
    return Chart(
        {
            "title": title,
            "hconcat": [panel | {"width": width} for panel in panels],
            "resolve": {"scale": apart},
        }
    )


def synthetic(context: FigureContext) -> Iterator[Check]:
    """Twin slides, Fig. 6: loss, accuracy and dissimilarity on the synthetic task."""
    changes = SLIDES | {"training.rounds": 80}
    result = context.sweep("twin-fig6", load_scenario("twin-synthetic", changes), seeds=5, y="loss")
    rounds = result.rounds
    explained = []
    settled = []
    for seed, run in rounds.groupby("seed"):
        scenario = load_scenario("twin-synthetic", changes | {"seed": seed})
        explained.append(1 - 2 * run.loss / load(scenario).test.labels.var(axis=0).sum())
        # A round's training loss is that of the model before its update.
        settled.append(int(run["round"][run.train_loss > 1.01 * Objective(scenario).least].max()))
    share = pd.concat(explained).groupby(rounds["round"]).agg(r2="mean", r2_low="min", r2_high="max")
    charts = [
        draw(result.curves(y="loss"), "round", "loss", [], y_title="Test loss", log_y=True),
        draw(share.reset_index(), "round", "r2", [], y_title="Accuracy (R² on the test set)"),
        draw(result.curves(y="dissimilarity"), "round", "dissimilarity", [], log_y=True),
    ]
    context.save("twin-fig6", side_by_side(charts, "Linear regression on synthetic data, 30 local steps"))
    mean = sum(settled) / len(settled)
    yield Check(
        "rounds until the loss is within 1% of its least", f"{mean:.0f}", "35 to 65", 35 <= mean <= 65
    )


def mnist(context: FigureContext) -> Iterator[Check]:
    """Twin slides, Fig. 7: loss, accuracy and dissimilarity on MNIST, beside FedAvg."""
    series = {
        "surrogate, IID": {"set": {"data.partition": "iid"}},
        "surrogate, non-IID": {"set": {}},
        "FedAvg, non-IID": {"set": {"training.algorithm": "fedavg"}},
    }
    scenario = load_scenario("twin-mnist", SLIDES | {"training.rounds": 60})
    result = context.sweep("twin-fig7", scenario, series=series, seeds=5)
    charts = [
        result.chart("round", "dissimilarity", log_y=True),
        result.chart("round", "loss", y_title="Test loss"),
        result.chart("round", "accuracy"),
    ]
    context.save("twin-fig7", side_by_side(charts, "Logistic regression on MNIST, 30 local steps"))
    for row in result.means.to_dict("records"):
        wanted = REFERENCE_ACCURACY[row["series"]]
        yield Check(
            f"accuracy at round 60: {row['series']}",
            f"{row['accuracy']:.2%} ± {100 * row['accuracy_se']:.2f}",
            f"{wanted:.1%} ± 0.5",
            abs(row["accuracy"] - wanted) <= 0.005,
        )


FIGURES = {"twin-fig6": synthetic, "twin-fig7": mnist}
