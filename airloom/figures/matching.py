"""Chen's matching of devices to resource blocks, against the baselines of its paper."""

from collections.abc import Iterator

from airloom.figures.figure_context import SWEEPS, Check, FigureContext

_NON_IID = {"data.partition": "dirichlet", "data.alpha": 0.1}


def matching(context: FigureContext) -> Iterator[Check]:
    """Resource blocks: accuracy under Chen's matching and its baselines, on IID and non-IID devices."""
    result = context.sweep("matching")
    context.save("matching", result.chart())
    skewed = context.sweep("matching-non-iid", SWEEPS / "matching.toml", set=_NON_IID)
    context.save("matching-non-iid", skewed.chart())
    samples = result.rounds.groupby("series").expected_samples.mean()
    others = samples.drop("matching").max()
    measured = f"{samples['matching']:.0f} a round"
    yield Check(
        "samples expected to arrive", measured, f"above {others:.0f}", bool(samples["matching"] > others)
    )


FIGURES = {"matching": matching}
