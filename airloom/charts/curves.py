"""Lines over a run's rounds: learning, energy, routes, and any other column."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from airloom.charts.chart import Chart, Spec
from airloom.charts.parts import (
    LEGEND,
    PLAIN,
    SQUARES,
    WHOLE,
    Size,
    by_series,
    framed,
    number,
    packed,
    thinned,
)
from airloom.charts.theme import BLACK, BLUE, COLOURS, DASHES, FILL_OPACITY, GREEN, ORANGE, VERMILION
from airloom.charts.words import scaled_unit
from airloom_core.arrays import Array

COMPUTING, RADIO, PLANNED = {"Computing": GREEN}, {"Radio": ORANGE}, {"Planned": BLACK}
ROUTE_COLOURS = {"To the BS": BLUE, "Through a UAV": VERMILION}

AXES = {
    "rounds": ("round", "Round", ""),
    "time": ("virtual_time_s", "Virtual time", "s"),
    "blocks": ("blocks_used", "Resource blocks", ""),
    "energy": ("energy_j", "Energy", "J"),
}
"""What learning is drawn against: the column, its title and its unit."""

CONTROL = {
    "target_gap": ("Distance from the target", "Target gap (met at 1 or less)", ""),
    "deadline_slack_s": ("Time to spare before the deadline", "Slack", "s"),
    "local_steps": ("Local steps", "Steps a round", ""),
}
"""Columns that show how a twin is steered: the chart's title, the axis's, and the unit."""

_MOST_POINTS, _MOST_IN_ALL, _MOST_NAMED = 400, 6000, 24


def _axis(field: str, title: str, unit: str, largest: float) -> tuple[float, Spec]:
    """What to divide the values by, and their encoding."""
    scale = {"nice": field == "y", "zero": True}
    if not unit:
        axis = WHOLE | {"tickCount": 4} | ({"format": "~s"} if largest >= 1e4 else {})
        return 1.0, number(field, title, axis=axis, scale=scale)
    divisor, prefixed = scaled_unit(largest, unit)
    return divisor, number(
        field, f"{title} ({prefixed})", axis={"format": PLAIN, "tickCount": 4}, scale=scale
    )


def _logarithmic(values: Array) -> Spec:
    low, high = np.log10([values.min(), values.max()])
    steps = (1, 2, 5) if high - low < 2.5 else (1,)
    powers = range(int(np.floor(low)), min(int(high) + 2, 308), 1 + int(high - low) // 7)
    axis = {"values": [float(f"{step}e{power}") for power in powers for step in steps], "tickCount": 30}
    return {"scale": {"type": "log", "nice": False, "padding": 6}, "axis": axis | {"format": ",.6~g"}}


def _lines(rows: list[dict[str, Any]], x: Spec, y: Spec, colours: Mapping[str, str] | None = None) -> Spec:
    """Lines whose nearest point shows its values under the pointer."""
    tooltip = [number("x", x["title"], format=",.6~g"), number("y", y["title"], format=",.5~g")]
    line: Spec = {"mark": {"type": "line"}}
    encoding = {"x": x, "y": y}
    if colours:
        legend = LEGEND | {"columns": 3, "labelLimit": 150, "symbolType": "stroke", "symbolSize": 300}
        encoding["color"] = by_series(colours, legend if len(colours) <= _MOST_NAMED else None)
        dashes = [DASHES[place % len(DASHES)] for place in range(len(colours))]
        line["encoding"] = {
            "strokeDash": encoding["color"] | {"scale": {"domain": list(colours), "range": dashes}}
        }
        tooltip.insert(0, {"field": "series", "title": "Series"})
    few = max(len(row["x"]) for row in rows) <= 20
    dots = {"mark": {"type": "circle", "size": 30 if few else 120, "opacity": int(few)}}
    return packed(rows) | {"encoding": encoding, "layer": [line, dots | {"encoding": {"tooltip": tooltip}}]}


def learning(runs: Mapping[str, Array], score: str, against: str, size: Size) -> Chart:
    """`accuracy` or `loss` against one of AXES, for the rounds of each named run."""
    column, title, unit = AXES[against]
    divisor, x = _axis("x", title, unit, max(rounds[column].max(initial=0) for rounds in runs.values()))
    most, rows = min(_MOST_POINTS, max(20, _MOST_IN_ALL // len(runs))), []
    for name, rounds in runs.items():
        kept = rounds[thinned(rounds[score], most)]
        factor = 100 if score == "accuracy" else 1
        rows.append({"series": name, "x": kept[column] / divisor, "y": kept[score] * factor})
    y = number(
        "y",
        "Accuracy (%)" if score == "accuracy" else "Loss",
        scale={"zero": False},
        axis={"format": ",.4~g", "tickCount": 5},
    )
    shown = np.concatenate([row["y"] for row in rows])
    if score == "loss" and 0 < 30 * shown.min() < shown.max():
        y |= _logarithmic(shown)
    colours = {name: COLOURS[place % len(COLOURS)] for place, name in enumerate(runs)}
    spec = _lines(rows, x, y, colours if len(runs) > 1 else None)
    return framed(spec, f"{score.capitalize()} against {against}", size)


def _areas(x_values: Array, layers: Mapping[str, Array], x: Spec, y: Spec, colour: Spec) -> Spec:
    rows = [
        {"series": name, "order": order, "x": x_values, "y": values}
        for order, (name, values) in enumerate(layers.items())
    ]
    encoding = {"x": x, "y": y, "color": colour, "order": {"field": "order"}}
    return packed(rows) | {"mark": {"type": "area", "opacity": FILL_OPACITY}, "encoding": encoding}


def energy(rounds: Array, size: Size) -> Chart:
    """Joules spent so far, computing under radio, with a twin's plan."""
    kept = rounds[np.unique(np.linspace(0, len(rounds) - 1, _MOST_POINTS // 2).astype(int))]
    planned = np.isfinite(kept["planned_energy_j"]).any()
    divisor, y = _axis("y", "Energy so far", "J", kept["energy_j"].max())
    _, x = _axis("x", "Round", "", 0)

    def from_zero(column: str) -> Array:
        return np.concatenate([[0], kept[column]])

    columns = {"Computing": "compute_energy_j", "Radio": "radio_energy_j"}
    spent = {name: from_zero(column) / divisor for name, column in columns.items() if kept[column].any()}
    colours = {name: (COMPUTING | RADIO)[name] for name in spent} | (PLANNED if planned else {})
    colour = by_series(colours, SQUARES)
    layers = [_areas(from_zero("round"), spent, x, y, colour)]
    if planned:
        plan = packed(
            [{"series": "Planned", "x": from_zero("round"), "y": from_zero("planned_energy_j") / divisor}]
        )
        layers.append(
            plan
            | {"mark": {"type": "line", "strokeDash": [6, 3]}, "encoding": {"x": x, "y": y, "color": colour}}
        )
    return framed({"layer": layers}, "Planned and spent energy" if planned else "Energy spent", size)


def routes(rounds: Array, noun: str, size: Size) -> Chart:
    """How many devices took each route, as a mean over each span of rounds where there are many."""
    span = -(-len(rounds) // 120)
    starts = np.arange(0, len(rounds), span)
    lengths = np.diff(starts, append=len(rounds))
    counts = rounds["scheduled"] - rounds["relayed"], rounds["relayed"]
    means = [np.add.reduceat(values, starts) / lengths for values in counts]
    layers = dict(zip(ROUTE_COLOURS, means, strict=True))
    return stacked(layers, ROUTE_COLOURS, span, len(rounds), "Routes", f"{noun.capitalize()}s", size)


def stacked(
    means: Mapping[str, Array],
    colours: Mapping[str, str],
    span: int,
    rounds: int,
    title: str,
    label: str,
    size: Size,
) -> Chart:
    """Steps on top of each other. `means` has a value for each `span` of the run's `rounds`."""
    layers = {name: np.append(mean, mean[-1]) for name, mean in means.items()}
    x, y = _axis("x", "Round", "", 0)[1], number("y", label, axis={"format": PLAIN})
    legend = SQUARES | {"columns": max(3, size[0] // 130)} if len(colours) > 1 else None
    spec = _areas(np.append(np.arange(0, rounds, span), rounds), layers, x, y, by_series(colours, legend))
    spec["mark"]["interpolate"] = "step-after"
    return framed(spec, title, size, f"Means of {span} rounds" if span > 1 else "")


def over_rounds(
    numbers: Array,
    series: Mapping[str, Array],
    title: str,
    label: str,
    unit: str,
    size: Size,
    *,
    zero: bool = True,
    log: bool = False,
) -> Chart:
    """A line for each of `series`, which have a value, or NaN, for each of the rounds with these `numbers`.

    With `log`, the axis is logarithmic if the values span decades. `title` and `label` may be a user's text.
    """
    most = min(_MOST_POINTS, max(20, _MOST_POINTS * 2 // len(series)))
    kept = {name: thinned(values, most) for name, values in series.items()}
    shown = np.concatenate([series[name][places] for name, places in kept.items()])
    log = log and 0 < 30 * shown.min() < shown.max()
    divisor, unit = scaled_unit(np.abs(shown).max(), unit) if unit and not log else (1.0, unit)
    y = number("y", unit or "Value", scale={"zero": zero}, axis={"format": ",.4~g", "tickCount": 5})
    y |= _logarithmic(shown) if log else {}
    y["axis"]["title"] = f"{label} ({unit})" if unit else label  # the field's title would enter expressions
    rows = [
        {"series": name, "x": numbers[places], "y": series[name][places] / divisor}
        for name, places in kept.items()
    ]
    colours = {name: COLOURS[place % len(COLOURS)] for place, name in enumerate(series)}
    spec = _lines(rows, _axis("x", "Round", "", 0)[1], y, colours if len(series) > 1 else None)
    return framed(spec, title, size)


def control(rounds: Array, column: str, size: Size) -> Chart:
    """One of CONTROL over a twin's rounds."""
    title, label, unit = CONTROL[column]
    kept = rounds[thinned(rounds[column], _MOST_POINTS)]
    divisor, y = _axis("y", label, unit, np.abs(kept[column]).max())
    goal = []
    if column == "target_gap":
        y = (
            number("y", label, **_logarithmic(np.append(kept[column], 1)))
            if kept[column].min() > 0
            else number("y", label)
        )
        rule = {"type": "rule", "strokeDash": [6, 3], "color": BLACK}
        goal = [{"data": {"values": [{"y": 1}]}, "mark": rule, "encoding": {"y": y}}]
    line = _lines([{"x": kept["round"], "y": kept[column] / divisor}], _axis("x", "Round", "", 0)[1], y)
    return framed({"layer": [line, *goal]}, title, size)
