"""The figure of a sweep: means with their confidence intervals, a line for each series."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from airloom.charts.chart import Chart, Spec, values

_TITLES = {
    "allocation.blocks": "Resource blocks N",
    "channel.snr_db": "Transmit SNR (dB)",
    "devices.count": "Devices K",
    "twin.deadline_s": "Deadline (s)",
    "accuracy": "Accuracy (%)",
    "blocks_used": "Resource blocks",
    "bits_to_accuracy": "Bits to the target accuracy",
    "energy_to_accuracy_j": "Energy to the target accuracy (J)",
    "rounds_to_accuracy": "Rounds to the target accuracy",
    "time_to_accuracy_s": "Time to the target accuracy (s)",
    "epsilon": "Privacy loss ε",
}
_UNITS = {"db": "dB", "s": "s", "j": "J", "w": "W", "hz": "Hz", "m": "m"}
_MOST_MARKERS = 25
_MOST_TICKS = 12
_LETTERS_ACROSS = 60
_WIDEST_INTERVAL = 2.8
"""In standard errors: Student's 95% interval is 2.78 of them for five seeds, but 4.3 for three and 12.7 for two."""


def title_of(key: str) -> str:
    if key in _TITLES:
        return _TITLES[key]
    table, _, name = key.partition("+")[0].rpartition(".")
    words = name.split("_")
    if name in ("policy", "kind", "name", "method", "rule", "count", "path"):
        words.insert(0, table)
    unit = f" ({_UNITS[words.pop()]})" if len(words) > 1 and words[-1] in _UNITS else ""
    return " ".join(words).strip().capitalize() + unit


def is_numeric(column: pd.Series) -> bool:
    return bool(pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column))


def text_of(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _in_legend(value: Any) -> str:
    """A negative number has a minus sign, as it has on the axes."""
    return f"−{text_of(-value)}" if isinstance(value, int | float) and value < 0 else text_of(value)


def draw(
    means: pd.DataFrame,
    x: str,
    y: str,
    lines: Sequence[str],
    *,
    title: str | None = None,
    subtitle: str | Sequence[str] = (),
    x_title: str | None = None,
    y_title: str | None = None,
    log_x: bool | None = None,
    log_y: bool = False,
) -> Chart:
    """`y` against `x`, with a line for each combination of the columns `lines`."""
    bound = f"{y}_at_least"
    means = means[means[bound if bound in means else y].notna()]
    means, spread = _with_spread(means, y)
    if y == "accuracy":
        means = means.assign(
            accuracy_low=means.accuracy_low.clip(0), accuracy_high=means.accuracy_high.clip(upper=1)
        )
    numeric, scale = is_numeric(means[x]), 100 if y == "accuracy" else 1
    names = [", ".join(_in_legend(row[key]) for key in lines) for row in means.to_dict("records")]
    data = values(
        {"x": means[x] if numeric else [*map(text_of, means[x].tolist())], "line": names}
        | {
            part: means[y + suffix] * scale
            for part, suffix in (("y", ""), ("low", "_low"), ("high", "_high"))
        }
    )
    if short := bound in means and means[y].isna().any():
        for row, setting in zip(data["values"], means.to_dict("records"), strict=True):
            row["bound"] = setting[bound] if row["y"] is None else None
            row["reached"] = f"{setting['reached']} of {setting['seeds'] + setting['missing']}"
    if log_y:  # an interval may reach below zero
        for row in data["values"]:
            row["low"] = row["y"] if row["low"] is not None and row["low"] <= 0 else row["low"]
    places = sorted(set(means[x].tolist())) if numeric else []
    few = len(places) <= _MOST_MARKERS
    up = {
        "type": "quantitative",
        "title": y_title or title_of(y),
        "scale": ({"type": "log"} if log_y else {"zero": False}) | ({"padding": 22} if short else {}),
    }
    legend = None if list(lines) in ([], ["series"]) else ", ".join(map(title_of, lines))
    by_line = {
        "field": "line",
        "type": "nominal",
        "title": legend,
        "scale": {"domain": [*dict.fromkeys(names)]},
    }

    def styled(*channels: str) -> Spec:
        return dict.fromkeys(channels, by_line) if lines else {}

    interval = {"y": up | {"field": "low"}, "y2": {"field": "high"}} | styled("color")
    middle = {"y": up | {"field": "y"}}
    across = _across(places, log_x) if places else _categories({row["x"] for row in data["values"]})
    shared = {"x": across | {"title": x_title or ("" if x == "series" else title_of(x))}}
    if numeric:
        band = {"type": "area", "opacity": 0.15}
        layers = [
            {"mark": band, "encoding": interval | ({"color": by_line | {"legend": None}} if lines else {})},
            {"mark": "line", "encoding": middle | styled("color", "strokeDash")},
        ]
        if few:
            markers = {
                channel: style | {"legend": None} for channel, style in styled("color", "shape").items()
            }
            layers.append({"mark": "point", "encoding": middle | markers})
    else:
        shared |= {"xOffset": {"field": "line", "type": "nominal", "sort": None}} if lines else {}
        layers = [
            {"mark": {"type": "rule", "strokeWidth": 2}, "encoding": interval},
            {"mark": {"type": "point", "size": 70}, "encoding": middle | styled("color", "shape")},
        ]
    if short:
        layers += _lower_bounds(up, {"color": by_line} if lines else {})
    spec = {"data": data, "encoding": shared, "layer": layers, "width": 380, "height": 250}
    if numeric:
        spec["resolve"] = {"legend": dict.fromkeys(("color", "strokeDash", "shape"), "independent")}
    about = [subtitle] if isinstance(subtitle, str) else list(subtitle)
    about += [f"{'Bands' if numeric else 'Bars'}: {spread}"] if spread else []
    about += ["Triangles: lower bounds, with how many runs reached the target"] if short else []
    # Vega-Lite draws no subtitle under an empty title.
    heading = {"text": title or " ", "subtitle": about} if about else title
    return Chart(spec | ({"title": heading} if heading else {}))


def _with_spread(means: pd.DataFrame, y: str) -> tuple[pd.DataFrame, str]:
    """With fewer than five seeds a confidence interval would hide the curves, so a standard error replaces it.

    The words say so, as a reader would otherwise take it for a confidence interval.
    """
    error = means.get(f"{y}_se")
    if (
        error is None
        or not (means[f"{y}_high"] - means[y] > _WIDEST_INTERVAL * error + 1e-12 * means[y].abs()).any()
    ):
        return means, ""
    return means.assign(
        **{f"{y}_low": means[y] - error, f"{y}_high": means[y] + error}
    ), "± one standard error"


def _lower_bounds(up: Spec, colour: Spec) -> list[Spec]:
    """For the settings in which some run never reached the target."""
    place = {"y": up | {"field": "bound"}} | {key: style | {"legend": None} for key, style in colour.items()}
    only = {"transform": [{"filter": "isValid(datum.bound)"}]}
    return [
        only
        | {"mark": {"type": "point", "shape": "triangle-up", "filled": False, "size": 90}, "encoding": place},
        only | {"mark": {"type": "text", "dy": -12}, "encoding": place | {"text": {"field": "reached"}}},
    ]


def _categories(names: set[str]) -> Spec:
    """No name is left out: where they would touch, they slant."""
    fits = len(names) * max(map(len, names), default=0) <= _LETTERS_ACROSS
    axis = {"labelOverlap": False, "labelAngle": 0 if fits else -30}
    return {"field": "x", "type": "nominal", "sort": None, "axis": axis}


def _across(places: list[float], log: bool | None) -> Spec:
    if log is None:  # values that span decades in few steps were chosen by ratio
        log = (
            2 < len(places) <= _MOST_TICKS
            and 0 < 20 * places[0] <= places[-1]
            and (places[len(places) // 2] < places[-1] / 3)
        )
    scale = {"type": "log" if log else "linear", "zero": False, "nice": False, "padding": 10}
    axis = (
        {
            "values": places,
            "format": ",.12~r",
            "labelOverlap": "greedy",
            "labelSeparation": 6,
            "tickCount": len(places) * 10,
        }
        if len(places) <= _MOST_TICKS
        else {}
    )
    return {"field": "x", "type": "quantitative", "scale": scale, "axis": axis}
