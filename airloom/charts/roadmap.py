"""The map: roads, vehicles, the UAV and the base station, with each vehicle's route in a chosen round."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from airloom.charts.chart import Chart, Spec
from airloom.charts.curves import ROUTE_COLOURS
from airloom.charts.parts import LEGEND, Size, by_series, number, packed
from airloom.charts.theme import BLUE, GREY, INK, VERMILION
from airloom_core.arrays import Array

_ROUTES = {"Silent": "#7D8795"} | ROUTE_COLOURS
_ROAD = "#DDE1E7"
_MAST = "M0,-.45L-.5,1M0,-.45L.5,1M-.3,.4H.3M-.35,-.9Q-.6,-.55 -.35,-.2M.35,-.9Q.6,-.55 .35,-.2M-.65,-1.1Q-1.05,-.55 -.65,0M.65,-1.1Q1.05,-.55 .65,0"  # noqa: E501
_DRONE = "M-.55,-.55L.55,.55M-.55,.55L.55,-.55" + "".join(
    f"M{x - 0.36:.2f},{y}a.36,.36 0 1 0 .72,0a.36,.36 0 1 0 -.72,0" for x in (-0.6, 0.6) for y in (-0.6, 0.6)
)


class Frame(NamedTuple):
    caption: str
    xy_m: Array
    """(devices, 2); NaN for a device without a vehicle."""
    routes: Array
    """0 for a silent device, 1 to the base station, 2 through the UAV."""


def _axes(points_m: Array, size: Size) -> Spec:
    """Axes that hold every point, with a metre as long on one as on the other."""
    low, high = np.nanmin(points_m, axis=0), np.nanmax(points_m, axis=0)
    half_m = max(1.2 * ((high - low) / size).max(), 0.05) * np.array(size) / 2
    ends = np.column_stack([(low + high) / 2 - half_m, (low + high) / 2 + half_m]).tolist()
    return {
        name: number(
            name, f"{name} (m)", scale={"domain": domain, "nice": False, "zero": False}, axis={"grid": False}
        )
        for name, domain in zip("xy", ends, strict=True)
    }


def _ground(roads: Sequence[Any], tracks_m: Array) -> Spec:
    """The roads, or where there is only a trace, the places that its vehicles pass."""
    if not roads:
        dots = {"type": "circle", "color": _ROAD, "size": 70, "opacity": 1, "aria": False}
        return packed([{"x": tracks_m[:, 0], "y": tracks_m[:, 1]}]) | {"mark": dots}
    rows = [
        {"road": road, "step": step, "x": x, "y": y}
        for road, points in enumerate(roads)
        for step, (x, y) in enumerate(points)
    ]
    line = {"type": "line", "color": _ROAD, "strokeWidth": 15, "strokeCap": "round"}
    return {
        "data": {"values": rows},
        "encoding": {"detail": {"field": "road"}, "order": {"field": "step"}},
        "layer": [
            {"mark": line},
            {"mark": line | {"color": "white", "strokeWidth": 1, "strokeDash": [6, 7]}},
        ],
    }


def _station(label: str, xy_m: Sequence[float], shape: str, colour: str) -> Spec:
    name = {"type": "text", "text": label, "dx": 25, "align": "left", "fontWeight": 700, "color": INK}
    return {
        "data": {"values": [{"x": xy_m[0], "y": xy_m[1]}]},
        "layer": [
            {"mark": {"type": "point", "size": 1400, "fill": "white", "stroke": colour, "strokeWidth": 1.5}},
            {
                "mark": {
                    "type": "point",
                    "shape": shape,
                    "size": 480,
                    "filled": False,
                    "color": colour,
                    "strokeWidth": 1.6,
                }
            },
            {"mark": name | {"stroke": "white", "strokeWidth": 4, "strokeJoin": "round", "aria": False}},
            {"mark": name},
        ],
    }


def roadmap(
    layout: Mapping[str, Any], frames: Sequence[Frame], tracks_m: Array, has_uav: bool, title: str, size: Size
) -> Chart:
    """`layout` is the world's. The parameter `frame` chooses what is shown. `size` is that of the ground."""
    bs_m, uav_m, devices = layout["bs"], layout["uav"][:2], len(frames[0].routes)
    places = [
        [bs_m, uav_m] if has_uav else [bs_m],
        *layout["roads"],
        tracks_m,
        *(frame.xy_m for frame in frames),
    ]
    axes = _axes(np.concatenate(places), size)
    digits = 0 if np.ptp(axes["x"]["scale"]["domain"]) > 300 else 2
    moving = packed(
        [
            {"frame": place, "x": xy_m[:, 0].round(digits), "y": xy_m[:, 1].round(digits), "route": routes}
            for place, (_, xy_m, routes) in enumerate(frames)
        ]
    )
    moving["transform"] = [
        {"filter": "datum.frame == frame"},
        {"calculate": "sequence(length(datum.x))", "as": "device"},
        {"flatten": ["device", "x", "y", "route"]},
        {"calculate": f"{list(_ROUTES)}[datum.route]", "as": "series"},
        {"calculate": f"datum.route == 2 ? {uav_m[0]} : {bs_m[0]}", "as": "to_x"},
        {"calculate": f"datum.route == 2 ? {uav_m[1]} : {bs_m[1]}", "as": "to_y"},
    ]
    used = np.unique([frame.routes for frame in frames]).tolist()
    shown = [(name, route) for route, name in enumerate(_ROUTES) if route in used]
    colour = by_series({name: _ROUTES[name] for name, _ in shown})
    shapes = {
        "domain": [name for name, _ in shown],
        "range": [("diamond", "circle", "square")[r] for _, r in shown],
    }
    links = {
        "transform": [{"filter": "datum.route > 0"}],
        "mark": {
            "type": "rule",
            "strokeWidth": 1.3,
            "opacity": float(np.clip(12 / devices, 0.04, 0.55)),
            "aria": False,
        },
        "encoding": {"x2": {"field": "to_x"}, "y2": {"field": "to_y"}, "color": colour},
    }
    vehicles = {
        "mark": {"type": "point", "size": float(np.clip(3000 / devices, 16, 100))}
        | ({"stroke": "white", "strokeWidth": 1} if devices <= 100 else {}),
        "encoding": {
            "color": colour,
            "shape": colour | {"scale": shapes, "legend": LEGEND},
            "tooltip": [
                number("device", "Number"),
                {"field": "series", "title": "Route"},
                number("x", "x (m)"),
                number("y", "y (m)"),
            ],
        },
    }
    layers = [_ground(layout["roads"], tracks_m), moving | {"layer": [links, vehicles]}]
    if has_uav:
        hop = {"x": uav_m[0], "y": uav_m[1], "to_x": bs_m[0], "to_y": bs_m[1]}
        backhaul = {
            "data": {"values": [hop]},
            "mark": {"type": "rule", "color": VERMILION, "strokeDash": [5, 4], "strokeWidth": 2},
            "encoding": {"x2": {"field": "to_x"}, "y2": {"field": "to_y"}},
        }
        # The UAV goes under the vehicles, most of which are near it.
        layers[1:1] = [backhaul, _station("UAV", uav_m, _DRONE, VERMILION)]
    layers.append(_station("BS", bs_m, _MAST, BLUE))
    slider = {"input": "range", "min": 0, "max": len(frames) - 1, "step": 1, "name": "Time"}
    return Chart(
        {
            "title": {
                "text": title,
                "subtitle": {"expr": "captions[frame]"},
                "frame": "bounds",
                "offset": 10,
            },
            "description": title,
            "width": size[0],
            "height": size[1],
            "view": {"fill": "#F7F8FA", "stroke": GREY, "strokeOpacity": 0.3},
            "params": [
                {"name": "frame", "value": len(frames) - 1, "bind": slider},
                {"name": "captions", "value": [frame.caption for frame in frames]},
            ],
            "encoding": axes,
            "layer": layers,
        }
    )
