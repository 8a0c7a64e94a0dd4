"""Shares of blocks and joules, by device and by run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from airloom.charts.chart import Chart, Spec
from airloom.charts.curves import COMPUTING, PLANNED, RADIO
from airloom.charts.parts import PLAIN, SQUARES, WHOLE, Size, by_series, framed, number, packed
from airloom.charts.theme import BLUE, FILL_OPACITY
from airloom.charts.words import capitalised, count, scaled_unit
from airloom_core.arrays import Array

_MOST_BARS = 200


def _device_axis(field: str, noun: str, devices: int) -> Spec:
    scale = {"domain": [-0.5, devices - 0.5], "nice": False, "zero": False}
    steps = (step * 10**power for power in range(6) for step in (1, 2, 5))
    step = next(step for step in steps if devices <= 12 * step)
    axis = {
        "values": list(range(0, devices, step)),
        "format": ",d",
        "grid": False,
        "tickCount": 12,
        "labelOverlap": True,
        "labelSeparation": 8,
    }
    return number(field, capitalised(noun), scale=scale, axis=axis)


def by_device(
    parts: Mapping[str, Array], colours: Mapping[str, str], noun: str, label: str, title: str, size: Size
) -> Chart:
    """A stacked bar for each device, or for the mean of each group of many.

    `Planned` is a mark, not a part. A single part may be named "", and then has no legend.
    """
    devices = len(next(iter(parts.values())))
    group = -(-devices // _MOST_BARS)
    first = np.arange(0, devices, group)
    widths = np.diff(first, append=devices)
    gap = 0.12 if len(first) <= 60 else 0.0
    place = {"device": first, "left": first - 0.5 + gap, "right": first + widths - 0.5 - gap}
    base, bars, marks = np.zeros(len(first)), [], []
    for name, amounts in parts.items():
        mean = np.add.reduceat(amounts, first) / widths
        if name in PLANNED:
            marks.append({"series": name, "amount": mean} | place)
        else:
            bars.append({"series": name, "amount": mean, "base": base, "top": base + mean} | place)
            base = base + mean
    encoding = {
        "x": _device_axis("left", noun, devices),
        "x2": {"field": "right"},
        "color": by_series({name: colours[name] for name in parts}, SQUARES if "" not in parts else None),
        "tooltip": [
            number("device", capitalised(noun) if group == 1 else f"From {noun}"),
            {"field": "series", "title": "Series"},
            number("amount", label, format=",.5~g"),
        ],
    }
    height = {"y": number("top", label, axis={"format": PLAIN}), "y2": {"field": "base"}}
    layers = [
        packed(bars) | {"mark": {"type": "rect", "opacity": FILL_OPACITY}, "encoding": encoding | height}
    ]
    if marks:
        level = encoding | {"y": number("amount", label)}
        layers.append(packed(marks) | {"mark": {"type": "rule", "strokeWidth": 2}, "encoding": level})
    return framed({"layer": layers}, title, size, f"Means of {count(group, noun)}" if group > 1 else "")


def joules_by_device(
    joules: Mapping[str, Array], colours: Mapping[str, str], noun: str, title: str, size: Size
) -> Chart:
    divisor, unit = scaled_unit(max(amounts.max() for amounts in joules.values()), "J")
    parts = {name: amounts / divisor for name, amounts in joules.items()}
    return by_device(parts, colours, noun, f"Energy ({unit})", title, size)


def staleness(uploads: Mapping[int, int], size: Size) -> Chart:
    """A histogram of how many `uploads` had each staleness."""
    steps, counts = np.array(list(uploads.items())).T
    width = 1 + int(steps.max()) // 60
    low, place = np.unique(steps // width * width, return_inverse=True)
    bins = {"left": low - 0.4, "right": low + width - 0.6, "uploads": np.bincount(place, counts)}
    encoding = {
        "x": number("left", "Staleness (steps)", axis=WHOLE | {"grid": False}, scale={"nice": False}),
        "x2": {"field": "right"},
        "y": number("uploads", "Updates", axis=WHOLE),
        "y2": {"datum": 0},
        "tooltip": [number("uploads", "Updates")],
    }
    spec = packed([bins]) | {"mark": {"type": "rect", "opacity": FILL_OPACITY}, "encoding": encoding}
    return framed(spec, "Staleness of the updates that arrived", size)


def _edges(cell: tuple[int, int], whole: tuple[int, int]) -> list[Array]:
    return [np.append(np.arange(0, end, step), end) for step, end in zip(cell, whole, strict=True)]


def rates(grid: Array, cell: tuple[int, int], whole: tuple[int, int]) -> Array:
    """Blocks a round and device. `grid` sums cells of (rounds, devices); `whole` is how many there are."""
    area = np.outer(*map(np.diff, _edges(cell, whole)))[: len(grid)]
    return grid[: len(area)] / area


def timeline(blocks: Array, cell: tuple[int, int], whole: tuple[int, int], noun: str, size: Size) -> Chart:
    """The `rates` as shades."""
    rounds, devices = _edges(cell, whole)
    column, row = np.nonzero(blocks)
    cells = {
        "start": rounds[column],
        "end": rounds[column + 1],
        "low": devices[row] - 0.5,
        "high": devices[row + 1] - 0.5,
        "blocks": blocks[column, row].round(5),
    }
    shade = {"range": ["#EEF4F9", BLUE], "zero": True, "interpolate": "lab"}
    encoding = {
        "x": number(
            "start", "Round", axis=WHOLE | {"grid": False}, scale={"domain": [0, whole[0]], "nice": False}
        ),
        "x2": {"field": "end"},
        "y": _device_axis("low", noun, whole[1]),
        "y2": {"field": "high"},
        "color": number(
            "blocks", None, scale=shade, legend={"gradientThickness": 10, "gradientLength": size[1] - 110}
        ),
        "tooltip": [number("blocks", "Blocks a round", format=",.3~g")],
    }
    spec = packed([cells]) | {"mark": {"type": "rect", "aria": False}, "encoding": encoding}
    return framed(spec, "Blocks over time", size, f"Blocks for one {noun} in one round")


def energy_by_run(names: Sequence[str], summaries: Sequence[Mapping[str, Any]], width: int) -> Chart:
    divisor, unit = scaled_unit(max(summary["energy_j"] for summary in summaries), "J")

    computing, radio, plan = (
        np.array([summary[key] for summary in summaries], float) / divisor
        for key in ("compute_energy_j", "radio_energy_j", "planned_energy_j")
    )
    runs = {"run": np.array(names)}
    spent = [
        runs | {"series": "Computing", "amount": computing, "base": 0 * computing, "top": computing},
        runs | {"series": "Radio", "amount": radio, "base": computing, "top": computing + radio},
    ]
    planned = np.isfinite(plan).any()
    encoding = {
        "y": {"field": "run", "type": "nominal", "title": None, "scale": {"domain": list(names)}},
        "x": number("top", f"Energy ({unit})", axis={"format": PLAIN}),
        "color": by_series(COMPUTING | RADIO | (PLANNED if planned else {}), SQUARES),
        "tooltip": [{"field": "run"}, {"field": "series"}, number("amount", unit, format=",.5~g")],
    }
    bar = {"type": "bar", "opacity": FILL_OPACITY, "height": {"band": 0.7}}
    layers = [
        packed(spent) | {"mark": bar, "encoding": {"x2": {"field": "base"}}},
        packed([runs | {"series": "Planned", "amount": plan, "top": plan}])
        | {"mark": {"type": "tick", "thickness": 2, "opacity": 1}},
    ]
    spec = {"encoding": encoding, "layer": layers if planned else layers[:1]}
    return framed(spec, "Energy of each run", (width, 110 + 26 * len(names)))
