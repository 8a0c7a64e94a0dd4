"""Figs. 2 to 4 of Liu et al., where samples go up, and our `active` policy."""

from collections.abc import Iterator

import pandas as pd

from airloom.figures.figure_context import Check, FigureContext
from airloom.figures.reference import Reference, at_least, compare, pick
from airloom.sweeps.figure import draw

_BLOCKS = "allocation.blocks"
_THRESHOLD = "allocation.threshold_db+allocation.high_db+allocation.low_db"
_IMPORTANCE = "importance (the paper's)"
_UNCERTAINTY = "uncertainty (Benchmark 1)"
_EQUAL = "equal (Benchmark 2)"


def _by_blocks(*scores: tuple[float, float], samples: int) -> dict[int, Reference]:
    return {
        blocks: Reference(*score, samples if blocks == 4000 else None)
        for blocks, score in zip((500, 1000, 2000, 4000), scores, strict=True)
    }


_TUNED = {
    _IMPORTANCE: _by_blocks((82.19, 0.19), (86.36, 0.14), (88.86, 0.08), (90.32, 0.06), samples=2600),
    _UNCERTAINTY: _by_blocks((82.59, 0.24), (86.46, 0.15), (88.98, 0.09), (90.38, 0.06), samples=2938),
    _EQUAL: _by_blocks((82.68, 0.21), (86.71, 0.13), (88.99, 0.08), (90.31, 0.06), samples=3329),
    "active (ours)": {2000: Reference(91.19, 0.07)},
}
_OTHER_THRESHOLDS = {
    "equal, 12 dB": _by_blocks((75.28, 0.56), (82.73, 0.22), (86.83, 0.12), (89.10, 0.09), samples=961),
    "importance, 15 and 6 dB": _by_blocks(
        (72.76, 0.62), (81.79, 0.25), (86.64, 0.10), (89.06, 0.10), samples=1089
    ),
    "importance judged again, 6 dB and none": _by_blocks(
        (82.83, 0.17), (86.55, 0.12), (89.03, 0.08), (90.44, 0.05), samples=3105
    ),
}
_AT_LOW_SNR = {
    _IMPORTANCE: {-4: Reference(87.25)},
    _UNCERTAINTY: {-4: Reference(87.34)},
    _EQUAL: {-4: Reference(86.96)},
}
_ACTIVE = {
    "46-block broadcasts": {None: Reference(90.91)},
    "-4 dB": {None: Reference(88.88)},
}


def fig2(context: FigureContext) -> Iterator[Check]:
    """The paper's Fig. 2: centralized accuracy against resource blocks."""
    result = context.sweep("fig2")
    context.save("fig2", result.chart())
    yield from compare(result.means, _BLOCKS, _TUNED)


def fig3(context: FigureContext) -> Iterator[Check]:
    """The paper's Fig. 3: centralized accuracy against transmit SNR, with thresholds tuned at each."""
    result = context.sweep("fig3")
    context.save("fig3", result.chart())
    yield from compare(result.means, "channel.snr_db", _AT_LOW_SNR)


def fig4(context: FigureContext) -> Iterator[Check]:
    """The paper's Fig. 4: centralized accuracy against the SNR threshold."""
    result = context.sweep("fig4")
    context.save("fig4", result.chart(x_title="SNR threshold (dB)"))
    references = {
        "importance, low threshold at 3 dB": {6: _TUNED[_IMPORTANCE][2000]},
        _EQUAL: {0: _TUNED[_EQUAL][2000], 12: _OTHER_THRESHOLDS["equal, 12 dB"][2000]},
    }
    yield from compare(result.means, _THRESHOLD, references)


def thresholds(context: FigureContext) -> Iterator[Check]:
    """The paper's policies under high thresholds, which tell implementations apart."""
    result = context.sweep("thresholds")
    context.save("thresholds", result.chart())
    yield from compare(result.means, _BLOCKS, _OTHER_THRESHOLDS)


def active(context: FigureContext) -> Iterator[Check]:
    """Our active policy against the paper's: on other data, at low SNR, and paying for its broadcasts."""
    ours = context.sweep("active").means
    rival = context.sweep("active-rival").means
    both = pd.concat(
        [
            ours.assign(policy="active, N = 2000"),
            rival.assign(policy=[f"importance, N = {blocks}" for blocks in rival[_BLOCKS]]),
        ]
    )
    context.save("active", draw(both, "series", "accuracy", ["policy"]))
    yield at_least("active at N = 2000", pick(ours, "MNIST, 4 dB"), 90.9)
    yield at_least("active on Fashion-MNIST", pick(ours, "Fashion-MNIST"), 80.33)
    yield from compare(ours, None, _ACTIVE)
    yield from compare(rival, _BLOCKS, {"Fashion-MNIST": {4000: Reference(79.94)}})


def teaching(context: FigureContext) -> Iterator[Check]:
    """Our active policy with samples chosen by the device's gradient, and with every broadcast charged."""
    result = context.sweep("teaching")
    context.save("teaching", result.chart())
    for blocks in (1000, 1300):
        row = pick(result.means, "active, gradient", _BLOCKS, blocks)
        yield at_least(f"active, gradient, at N = {blocks}", row, 90.3)
    context.save("teaching-elsewhere", context.sweep("teaching-elsewhere").chart("series"))


FIGURES = {figure.__name__: figure for figure in (fig2, fig3, fig4, thresholds, active, teaching)}
