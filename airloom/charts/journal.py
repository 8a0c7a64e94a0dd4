"""Turning a chart's specification into that of a figure for one column of an IEEE journal.

The figure is laid out 378 pixels wide and saved 3.5 inches wide, so the theme's 12-pixel text becomes 8 points.
"""

import copy
import itertools
import math
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np

from airloom.charts.theme import BLACK, BLUE, DASHES, FILL_OPACITY, GREEN, LIGHT, PURPLE, VERMILION

Spec = dict[str, Any]

WIDTH_IN = 3.5
_WIDTH, _HEIGHT, _MAP_WIDTH = 378, 284, 315
_LINE_COLOURS = [BLACK, VERMILION, BLUE, GREEN, PURPLE, "#8C6D00"]
_FILLS = ["#004488", "#DDAA33", "#BB5566", "#DDDDDD", "#111111", "#6699CC", "#665500", "#F2C4CE", "#777777"]
"""Neighbours differ in lightness, so that areas stay apart in grey."""
_LOOK_ALIKE = {BLACK: "#111111", LIGHT: "#DDDDDD"}
"""The colours that areas keep, each with the fill that could not be told from it."""
_MARKERS_ON_A_LINE = 9
_SAMPLE_PX, _MARKER_PX, _ROW_PX, _GAP_PX = 30, 4.2, 14, 6
_CORNERS = ("bottom-right", "top-right", "top-left", "bottom-left")


def _polygon(corners: int, turn: float, radius: float = 1.0, inner: float | None = None) -> list[complex]:
    radii = [radius] * corners if inner is None else [radius, inner] * corners
    angles = (turn + 2 * math.pi * place / len(radii) for place in range(len(radii)))
    return [r * complex(math.sin(angle), -math.cos(angle)) for r, angle in zip(radii, angles, strict=True)]


_MARKERS = [
    _polygon(20, 0, 0.9),
    _polygon(4, math.pi / 4, 1.15),
    _polygon(3, 0, 1.25),
    _polygon(4, 0, 1.15),
    _polygon(3, math.pi, 1.25),
    _polygon(5, 0, 1.4, 0.6),
    _polygon(4, math.pi / 4, 1.4, 0.45),
]


def _path(corners: list[complex], scale: float = 1.0) -> str:
    return "M" + "L".join(f"{scale * z.real:.3f},{scale * z.imag:.3f}" for z in corners) + "Z"


def _sample(place: int) -> str:
    """A legend's symbol: a stretch of the line's dashes with its marker, as one outline from −1 to 1."""
    dashes = DASHES[place % len(DASHES)] if place % len(DASHES) else [_SAMPLE_PX, 0]
    half, start, parts = _SAMPLE_PX / 2, -_SAMPLE_PX / 2, []
    for drawn, skipped in [*zip(dashes[::2], dashes[1::2], strict=True)] * _SAMPLE_PX:
        if start < half:
            end = min(start + drawn, half)
            parts.append(_path([start - 0.8j, end - 0.8j, end + 0.8j, start + 0.8j], 1 / half))
        start += drawn + skipped
    return "".join(parts) + _path(_MARKERS[place % len(_MARKERS)], _MARKER_PX / half)


def _views(spec: Spec, inherited: Spec | None = None) -> Iterator[tuple[Spec, Spec]]:
    """The view and all its layers, each with the encoding that applies to it."""
    encoding = (inherited or {}) | spec.get("encoding", {})
    yield spec, encoding
    for layer in list(spec.get("layer", ())):
        yield from _views(layer, encoding)


def _mark(view: Spec) -> str:
    mark = view.get("mark", "")
    return str(mark["type"] if isinstance(mark, dict) else mark)


def _channels(spec: Spec, *names: str) -> Iterator[Spec]:
    """Each definition of these channels, as a copy in its place, which can be changed alone."""
    for view, _ in _views(spec):
        encoding = view["encoding"] = dict(view.get("encoding", {}))
        for name in names:
            if "field" in encoding.get(name, ()):
                encoding[name] = dict(encoding[name])
                yield encoding[name]
        if not encoding:
            del view["encoding"]


def _cycle(styles: list[Any], count: int) -> list[Any]:
    return [styles[place % len(styles)] for place in range(count)]


def _recolour(spec: Spec, palette: list[str]) -> None:
    for colour in _channels(spec, "color"):
        if names := (colour.get("scale") or {}).get("domain") if colour.get("type") == "nominal" else None:
            own = _cycle(colour["scale"].get("range") or palette, len(names))
            kept = {was: _LOOK_ALIKE[was] for was in own if was in _LOOK_ALIKE and palette is _FILLS}
            free = itertools.cycle([shade for shade in palette if shade not in kept.values()])
            colour["scale"] = colour["scale"] | {"range": [was if was in kept else next(free) for was in own]}


def _mark_lines(spec: Spec, series: Spec) -> None:
    """Put a few markers on each line, in place of any points, and make one legend of lines and markers."""
    count = len(series["scale"]["domain"])
    for channel in _channels(spec, "color", "strokeDash", "shape"):
        channel["legend"] = None
    for dash in _channels(spec, "strokeDash"):
        dash["scale"] = dash["scale"] | {"range": _cycle(DASHES, count)}
    legend = {
        "title": series["title"] if series["title"] != "Series" else None,
        "symbolType": {"expr": f"{[_sample(place) for place in range(count)]}[datum.index]"},
        "symbolSize": _SAMPLE_PX**2,
        "symbolStrokeWidth": 0,
        "clipHeight": _ROW_PX - 2,
    }
    shapes = {
        "domain": [f"_{name}" for name in series["scale"]["domain"]],
        "range": _cycle([*map(_path, _MARKERS)], count),
    }
    every = f"ceil(datum.points / {_MARKERS_ON_A_LINE})"
    steps = [
        {"window": [{"op": "row_number", "as": "point"}], "groupby": [series["field"]]},
        {"joinaggregate": [{"op": "count", "as": "points"}], "groupby": [series["field"]]},
        {"window": [{"op": "dense_rank", "as": "place"}], "sort": [{"field": series["field"]}]},
        # Vega-Lite merges scales of one domain into one legend, which would replace the symbols made here.
        {"calculate": f"'_' + datum.{series['field']}", "as": "marker"},
        {
            "filter": f"datum.points <= 12 || datum.point % {every} == floor((datum.place - 1) * {every} / {count})"
        },
    ]
    for view, inherited in list(_views(spec)):
        for line in [layer for layer in view.get("layer", ()) if _mark(layer) == "line"][:1]:
            encoding = inherited | line.get("encoding", {})
            markers = {
                "transform": steps,
                "mark": {"type": "point", "size": (2 * _MARKER_PX) ** 2},
                "encoding": {
                    "y": encoding["y"],
                    "color": encoding["color"] | {"legend": legend},
                    "shape": {"field": "marker", "type": "nominal", "scale": shapes, "legend": None},
                },
            }
            others = [
                one for one in view["layer"] if _mark(one) not in ("point", "circle") or "transform" in one
            ]
            view["layer"] = [*others, markers]
            view["resolve"] = {"legend": dict.fromkeys(("color", "strokeDash", "shape"), "independent")}


def _items(node: Spec, role: str) -> Iterator[Spec]:
    """The marks of a scene graph that have this role."""
    if node.get("role") == role:
        yield node
    else:
        for child in node.get("items", ()):
            yield from _items(child, role)


def _covered(scene: Spec) -> Iterator[tuple[float, float, float, float]]:
    """Boxes (left, top, right, bottom) that the data is drawn in, in pixels of the plot."""
    for mark in _items(scene, "mark"):
        items = [item for item in mark["items"] if item.get("x") is not None and item.get("y") is not None]
        for item, after in zip(items, items[1:] + items[-1:], strict=True):
            x, y = item["x"], item["y"]
            if mark["marktype"] in ("line", "area"):
                begin, end = (
                    np.array([one["x"], one["y"], one.get("y2", one["y"])]) for one in (item, after)
                )
                for at_x, at_y, at_y2 in np.linspace(begin, end, 16):
                    yield at_x, min(at_y, at_y2), at_x, max(at_y, at_y2)
            else:
                right, bottom = (
                    item.get("x2", x + item.get("width", 0)),
                    item.get("y2", y + item.get("height", 0)),
                )
                yield min(x, right), min(y, bottom), max(x, right), max(y, bottom)


def _move_legend(spec: Spec, corner: str, more_columns: int = 0) -> None:
    for channel in _channels(spec, "color", "shape"):
        if channel.get("type") == "nominal" and channel.get("legend", {}) is not None:
            own, entries = channel.get("legend", {}), len(channel["scale"]["domain"])
            columns = 1 + (entries - 1) // 6 if "clipHeight" in own else 1 + entries // 5
            channel["legend"] = own | {
                "orient": corner,
                "offset": _GAP_PX,
                "direction": "vertical",
                "columns": columns + more_columns,
            }


def _place_legend(spec: Spec, config: Spec) -> None:
    """In a corner that has no data, wider if it must be, or else in room that is made for it above the data."""
    import vl_convert

    room = (0, 0.0)
    for more_columns in (0, 1):
        _move_legend(spec, _CORNERS[0], more_columns)
        scene = vl_convert.vegalite_to_scenegraph(spec | {"config": config}, allowed_base_urls=[])[
            "scenegraph"
        ]
        legends, plot = list(_items(scene, "legend")), scene["items"][0]
        if not legends:
            return
        width, height = (legends[0]["items"][0][side] + 2 * _GAP_PX for side in ("width", "height"))
        if more_columns and width > plot["width"]:
            break
        room, boxes = (more_columns, height), list(_covered(scene))
        for corner in _CORNERS:
            left = plot["width"] - width if "right" in corner else 0
            top = plot["height"] - height if "bottom" in corner else 0
            if not any(
                x2 >= left and x <= left + width and y2 >= top and y <= top + height for x, y, x2, y2 in boxes
            ):
                _move_legend(spec, corner, more_columns)
                return
    more_columns, height = room
    _move_legend(spec, "top-right", more_columns)
    for axis in _channels(spec, "y"):
        end = "rangeMax" if axis.get("type") == "quantitative" else "rangeMin"
        axis["scale"] = (axis.get("scale") or {}) | {end: height}
    for axis in _channels(spec, "x"):  # Vega would draw its grid as long as y's range, but from the top
        axis["axis"] = (axis.get("axis") or {}) | {"grid": False}
    spec["height"] += max(0, height - 50)


def _panel(spec: Spec, config: Spec, height: int) -> Spec:
    title = spec.pop("title", None)
    if isinstance(title, dict) and title.get(
        "subtitle"
    ):  # a caption replaces the title, but not what qualifies the data
        text = [title["subtitle"]] if isinstance(title["subtitle"], str) else title["subtitle"]
        lines = (
            [line for part in text for line in textwrap.wrap(part, 66)] if isinstance(text, list) else text
        )
        spec["title"] = {"text": lines, "fontSize": 11, "fontWeight": 400}
    views = list(_views(spec))
    if any(_mark(view) == "image" for view, _ in views):
        return spec
    if spec.get("usermeta", {}).get("keeps_shape"):
        for channel in _channels(spec, "color", "shape"):
            channel["legend"] = channel["legend"] | {"columns": 3, "labelLimit": 0}
        return spec | {"width": _MAP_WIDTH, "height": round(_MAP_WIDTH * spec["height"] / spec["width"])}
    spec |= {"width": _WIDTH, "height": height, "autosize": {"type": "fit", "contains": "padding"}}
    dashed = [own["strokeDash"] for view, own in views if _mark(view) == "line" and "strokeDash" in own]
    series = next((one for one in dashed if "domain" in one.get("scale", {})), None)
    has_areas = not series and any(_mark(view) in ("area", "rect", "bar") for view, _ in views)
    _recolour(spec, _FILLS if has_areas else _LINE_COLOURS)
    for view, _ in views:  # in grey, a fill must be exactly as dark as its entry in the legend
        if has_areas and isinstance(mark := view.get("mark"), dict) and mark.get("opacity") == FILL_OPACITY:
            view["mark"] = mark | {"opacity": 1}
    if series:
        _mark_lines(spec, series)
    if all("domain" in (one.get("scale") or {}) for one in _channels(spec, "color", "shape")):
        _place_legend(spec, config)
    return spec


def ieee(chart: Spec) -> Spec:
    """Panels that stood side by side go one above the other."""
    spec = copy.deepcopy(chart)
    config = spec.pop("config")
    frame = {"fillColor": "white", "strokeColor": "#999999", "padding": 4, "rowPadding": 1, "labelLimit": 250}
    config["legend"] |= frame | {"titleFontSize": 12, "titlePadding": 3, "titleLimit": 280}
    config["axis"] |= {"labelColor": BLACK, "titleColor": BLACK, "titlePadding": 4}
    config["axis"] |= {"domain": False, "tickColor": BLACK, "gridColor": BLACK, "gridOpacity": 0.1}
    config["view"] |= {"stroke": BLACK, "strokeWidth": 0.7}
    config["line"] |= {"strokeWidth": 1.6}
    if "hconcat" in spec:
        panels = [_panel(panel, config, _HEIGHT * 3 // 4) for panel in spec.pop("hconcat")]
        for panel in panels:  # only a single view can be fitted to a size
            del panel["autosize"]
            panel |= {"width": _MAP_WIDTH, "height": panel["height"] - 45}
        spec = {"vconcat": panels, "resolve": spec.get("resolve", {})}
    else:
        spec = _panel(spec, config, _HEIGHT)
    return spec | {"config": config, "padding": 3, "usermeta": {"width_in": WIDTH_IN}}
