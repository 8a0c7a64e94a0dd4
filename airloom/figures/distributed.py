"""Figs. 5 and 6 of Liu et al., where local SVMs go up, and our `greedy` policy."""

import json
from collections.abc import Iterator

from airloom.figures.figure_context import Check, FigureContext
from airloom.figures.reference import Reference, at_least, compare, pick
from airloom.sweeps.figure import draw

_IMPORTANCE = "importance (the paper's)"

_BY_RATIO = {
    _IMPORTANCE: {1: Reference(94.21), 59: Reference(94.06)},
    "equal": {1: Reference(94.21), 59: Reference(93.87)},
    "largest": {1: Reference(93.09), 59: Reference(94.06)},
}
_BY_DEVICES = {
    _IMPORTANCE: {10: Reference(94.25, 0.04), 50: Reference(93.62, 0.06)},
    "equal": {10: Reference(94.12, 0.03), 50: Reference(92.89, 0.03)},
    "largest": {10: Reference(92.48, 0.22), 50: Reference(91.10, 0.19)},
}
_AT_LOW_SNR = {
    "importance, zf": {None: Reference(69.3, 1.9)},
    "equal, zf": {None: Reference(75.8, 1.4)},
    "importance, mrc": {None: Reference(91.33, 0.29)},
    "equal, mrc": {None: Reference(91.65, 0.13)},
    "greedy, mrc": {None: Reference(93.07, 0.19)},
}


def fig5(context: FigureContext) -> Iterator[Check]:
    """The paper's Fig. 5: distributed accuracy against the ratio of two devices' sizes."""
    means = context.sweep("fig5").means
    means = means.assign(ratio=[first // second for first, second in map(json.loads, means["data.sizes"])])
    context.save(
        "fig5", draw(means, "ratio", "accuracy", ["series"], x_title="Ratio of data-set sizes", log_x=True)
    )
    yield from compare(means, "ratio", _BY_RATIO)


def fig6(context: FigureContext) -> Iterator[Check]:
    """The paper's Fig. 6: distributed accuracy against the number of devices."""
    result = context.sweep("fig6")
    context.save("fig6", result.chart())
    yield from compare(result.means, "devices.count", _BY_DEVICES)


def greedy(context: FigureContext) -> Iterator[Check]:
    """Our greedy policy against the paper's at -20 dB, under both ways to combine copies."""
    result = context.sweep("greedy")
    context.save("greedy", result.chart())
    yield at_least("greedy at -20 dB", pick(result.means, "greedy, mrc"), 92.5)
    yield from compare(result.means, None, _AT_LOW_SNR)


FIGURES = {figure.__name__: figure for figure in (fig5, fig6, greedy)}
