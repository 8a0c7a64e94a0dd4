"""A timeline with a lane for each device: when it receives, computes, sends and waits."""

from collections.abc import Mapping

import numpy as np

from airloom.charts.chart import Chart
from airloom.charts.parts import PLAIN, SQUARES, by_series, framed, number, packed
from airloom.charts.theme import BLUE, GREEN, INK, LIGHT, ORANGE, VERMILION
from airloom.charts.words import scaled_unit
from airloom_core.arrays import Array

STRETCH = np.dtype([("device", "i8"), ("start_s", "f8"), ("end_s", "f8")])
_COLOURS = {
    "Waits": LIGHT,
    "Receives": BLUE,
    "Computes": GREEN,
    "Sends": ORANGE,
    "Sends in vain": VERMILION,
}


def activity(stretches: Mapping[str, Array], ends_s: Array, noun: str, subtitle: str, width: int) -> Chart:
    """`stretches` has rows of STRETCH for each activity, and later ones cover earlier ones. Rounds end at `ends_s`."""
    divisor, unit = scaled_unit(ends_s[-1], "s")
    rows = [
        {
            "series": name,
            "device": own["device"],
            "start": own["start_s"] / divisor,
            "end": own["end_s"] / divisor,
        }
        for name, own in stretches.items()
    ]
    lanes = np.unique(np.concatenate([own["device"] for own in stretches.values()])).tolist()
    title, scale = f"Virtual time ({unit})", {"nice": False, "zero": True}
    encoding = {
        "x": number("start", title, axis={"format": PLAIN, "grid": False}, scale=scale),
        "x2": {"field": "end"},
        "y": {
            "field": "device",
            "type": "ordinal",
            "title": noun.capitalize(),
            "scale": {"domain": lanes, "paddingInner": 0.25},
            "axis": {"labelOverlap": True, "ticks": False, "labelPadding": 5},
        },
        "color": by_series({name: _COLOURS[name] for name in stretches}, SQUARES),
        "tooltip": [
            number("device", noun.capitalize()),
            {"field": "series", "title": "Activity"},
            number("start", f"From ({unit})", format=",.5~g"),
            number("end", f"To ({unit})", format=",.5~g"),
        ],
    }
    ends = {"mark": {"type": "rule", "color": INK, "opacity": 0.5, "strokeWidth": 0.7, "aria": False}}
    layers = [
        packed(rows) | {"mark": {"type": "rect", "aria": False}, "encoding": encoding},
        packed([{"start": ends_s / divisor}]) | ends | {"encoding": {"x": number("start", title)}},
    ]
    height = 140 + int(np.clip(14 * len(lanes), 80, 360))
    return framed({"layer": layers}, "Who computes, sends and waits", (width, height), subtitle)
