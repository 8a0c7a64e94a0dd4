"""The one look of every chart: fit for print, and for readers with any kind of colour vision."""

from typing import Any

# Okabe and Ito's palette. Its yellow comes last, as it is faint on white.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, BLACK, YELLOW = "#CC79A7", "#56B4E9", "#000000", "#F0E442"
COLOURS = [BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BLACK, YELLOW]
INK, GREY, LIGHT, FAINT = "#1B2430", "#667080", "#D5DAE1", "#E6E9EE"
FILL_OPACITY = 0.85

# Seven of each beside eight colours: 56 series pass before a pair comes again.
DASHES = [[1, 0], [7, 3], [2, 2], [8, 3, 2, 3], [12, 4], [4, 4], [8, 2, 2, 2, 2, 2]]
SHAPES = ["circle", "square", "triangle-up", "diamond", "cross", "triangle-down", "triangle-right"]

# vl-convert carries the first, and the next two have its widths.
FONT = "Liberation Sans, Arial, Helvetica, Roboto, sans-serif"

_LABELS = {
    "labelColor": INK,
    "labelFontSize": 12,
    "titleColor": INK,
    "titleFontSize": 13,
    "titleFontWeight": 400,
}

THEME: dict[str, Any] = {
    "font": FONT,
    "background": "white",
    "view": {"continuousWidth": 380, "continuousHeight": 250, "stroke": None},
    "title": {"anchor": "start", "color": INK, "fontSize": 14, "subtitleColor": GREY, "subtitleFontSize": 12},
    "axis": _LABELS | {"domainColor": GREY, "tickColor": GREY, "gridColor": FAINT, "titlePadding": 8},
    "axisQuantitative": {"tickCount": 6},
    "axisXDiscrete": {"labelAngle": 0, "labelOverlap": True},
    "legend": _LABELS | {"labelLimit": 320, "symbolStrokeWidth": 2, "symbolOpacity": 1},
    "header": _LABELS,
    "range": {"category": COLOURS, "symbol": SHAPES, "strokeDash": DASHES, "heatmap": {"scheme": "viridis"}},
    "mark": {"color": BLUE},
    "line": {"strokeWidth": 2, "strokeJoin": "round"},
    "point": {"filled": True, "size": 45, "opacity": 1},
    "rule": {"color": GREY},
    "text": {"color": INK, "fontSize": 12},
    "errorband": {"band": {"opacity": 0.18}},
}
