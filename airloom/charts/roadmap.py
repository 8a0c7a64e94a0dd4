"""The map: roads, devices, the base station and the UAVs' paths, with each device's route in a chosen round."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from airloom.charts.chart import Chart, Spec
from airloom.charts.parts import LEGEND, Size, by_series, number, packed
from airloom.charts.theme import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, SKY, VERMILION
from airloom_core.arrays import Array

_SILENT = "#7D8795"
_UAV_COLOURS = [VERMILION, GREEN, PURPLE, ORANGE, SKY]
_UAV_SHAPES = ["square", "triangle-up", "triangle-down", "triangle-right", "triangle-left"]
_CROSS = "M-1,-.7L-.7,-1L0,-.3L.7,-1L1,-.7L.3,0L1,.7L.7,1L0,.3L-.7,1L-1,.7L-.3,0Z"
_MOST_HANDOVERS = 400
_ROAD = "#DDE1E7"
_MAST = "M0,-.45L-.5,1M0,-.45L.5,1M-.3,.4H.3M-.35,-.9Q-.6,-.55 -.35,-.2M.35,-.9Q.6,-.55 .35,-.2M-.65,-1.1Q-1.05,-.55 -.65,0M.65,-1.1Q1.05,-.55 .65,0"  # noqa: E501
_DRONE = "M-.55,-.55L.55,.55M-.55,.55L.55,-.55" + "".join(
    f"M{x - 0.36:.2f},{y}a.36,.36 0 1 0 .72,0a.36,.36 0 1 0 -.72,0" for x in (-0.6, 0.6) for y in (-0.6, 0.6)
)


class MapFrame(NamedTuple):
    caption: str
    xy_m: Array
    """(devices, 2); NaN for a device without a vehicle."""
    stations: Array
    """Where each device sent to: 0 is the base station, the UAVs follow, and -1 is nowhere."""
    uav_m: Array
    """(UAVs, 2)."""


class _Style(NamedTuple):
    name: str
    colour: str
    shape: str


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
    """The roads, or else dots: the places that a trace's vehicles pass, or the edge of a disc."""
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


def _styles(uavs: int) -> list[_Style]:
    """Of a silent device, and then of one at each station. Too many UAVs to tell apart share one style."""
    own = [
        _Style(f"Through UAV {uav}", colour, shape)
        for uav, (colour, shape) in enumerate(zip(_UAV_COLOURS, _UAV_SHAPES, strict=True))
    ]
    if not 1 < uavs <= len(own):
        own = [own[0]._replace(name="Through the UAV" if uavs == 1 else "Through a UAV")] * uavs
    return [_Style("Silent", _SILENT, "diamond"), _Style("To the BS", BLUE, "circle"), *own[:uavs]]


def _stations(shape: str, colour: str | Spec, zoom: float) -> list[Spec]:
    """The layers of a sign for each row, with its `label`."""
    name = {"type": "text", "dx": 25 * zoom, "align": "left", "fontWeight": 700, "color": INK}
    ring = {"type": "point", "size": 1400 * zoom**2, "fill": "white", "stroke": colour, "strokeWidth": 1.5}
    sign = {"type": "point", "shape": shape, "size": 480 * zoom**2, "filled": False, "stroke": colour}
    halo = name | {"stroke": "white", "strokeWidth": 4, "strokeJoin": "round", "aria": False}
    return [
        {"mark": ring},
        {"mark": sign | {"strokeWidth": 1.6 * zoom}},
        *({"mark": mark, "encoding": {"text": {"field": "label"}}} for mark in (halo, name)),
    ]


def _uavs(
    frames: Sequence[MapFrame], bs_m: Sequence[float], styles: Sequence[_Style], zoom: float
) -> tuple[Spec, Spec]:
    """Each UAV's path so far, its backhaul and its sign; and its name."""
    paths_m = np.stack([frame.uav_m for frame in frames], axis=1).round(1)
    rows = [
        {"label": f"UAV {uav}" if len(styles) > 1 else "UAV", "colour": style.colour, "x": x_m, "y": y_m}
        for uav, (style, (x_m, y_m)) in enumerate(zip(styles, paths_m.transpose(0, 2, 1), strict=True))
    ]
    colour = {"expr": "datum.colour"}
    path = {
        "mark": {"type": "line", "strokeWidth": 2.5, "opacity": 0.8, "strokeCap": "round", "aria": False},
        "encoding": {
            "detail": {"field": "label"},
            "order": {"field": "step", "type": "quantitative"},
            "stroke": {"field": "colour", "type": "nominal", "scale": None},
        },
    }
    backhaul = {
        "mark": {"type": "rule", "stroke": colour, "strokeDash": [5, 4], "strokeWidth": 1.5},
        "encoding": {"x2": {"datum": bs_m[0]}, "y2": {"datum": bs_m[1]}},
    }
    ring, sign, *name = _stations(_DRONE, colour, zoom)
    now = {"transform": [{"filter": "datum.step == frame"}]}
    steps = [
        {"calculate": "sequence(length(datum.x))", "as": "step"},
        {"flatten": ["step", "x", "y"]},
        {"filter": "datum.step <= frame"},
    ]
    data = packed(rows) | {"transform": steps}
    return data | {"layer": [path, now | {"layer": [backhaul, ring, sign]}]}, data | {
        "layer": [now | {"layer": name}]
    }


def _handovers(frames: Sequence[MapFrame]) -> dict[str, Array]:
    """Where and in which frame a device has another station than when it last sent; an even sample of many."""
    last, found = frames[0].stations, [np.empty((0, 3))]
    for place, frame in enumerate(frames):
        moved = (frame.stations != last) & (frame.stations >= 0) & (last >= 0)
        found.append(np.column_stack([np.full(moved.sum(), place), frame.xy_m[moved].round(1)]))
        last = np.where(frame.stations >= 0, frame.stations, last)
    rows = np.concatenate(found)
    return dict(zip(("step", "x", "y"), rows[:: 1 + len(rows) // _MOST_HANDOVERS].T, strict=True))


def _devices(
    frames: Sequence[MapFrame], bs_m: Sequence[float], styles: Sequence[_Style], digits: int
) -> Spec:
    """A row for each device in the chosen frame, with the place of its station."""
    rows = [
        {
            "frame": place,
            "x": frame.xy_m[:, 0].round(digits),
            "y": frame.xy_m[:, 1].round(digits),
            "route": frame.stations + 1,
            "stations_x": np.append(bs_m[0], frame.uav_m[:, 0].round(1)),
            "stations_y": np.append(bs_m[1], frame.uav_m[:, 1].round(1)),
        }
        for place, frame in enumerate(frames)
    ]
    steps = [
        {"filter": "datum.frame == frame"},
        {"calculate": "sequence(length(datum.x))", "as": "device"},
        {"flatten": ["device", "x", "y", "route"]},
        {"calculate": f"{[style.name for style in styles]}[datum.route]", "as": "series"},
        *({"calculate": f"datum.stations_{axis}[datum.route - 1]", "as": f"to_{axis}"} for axis in "xy"),
    ]
    return packed(rows) | {"transform": steps}


def roadmap(
    layout: Mapping[str, Any], frames: Sequence[MapFrame], tracks_m: Array, title: str, size: Size
) -> Chart:
    """`layout` is the world's. The parameter `frame` chooses what is shown. `size` is that of the ground."""
    bs_m, devices, uavs = layout["bs"], len(frames[0].stations), len(frames[0].uav_m)
    places = [
        [bs_m],
        *layout["roads"],
        tracks_m,
        *(xy_m for frame in frames for xy_m in (frame.xy_m, frame.uav_m)),
    ]
    axes = _axes(np.concatenate(places), size)
    styles, handovers = _styles(uavs), _handovers(frames)
    used = np.unique([frame.stations for frame in frames]) + 1
    shown = list(dict.fromkeys(style for route, style in enumerate(styles) if route in used))
    shown += [_Style("Handover", INK, _CROSS)] if len(handovers["x"]) else []
    legend = LEGEND | {"columns": 4}
    colour = by_series({style.name: style.colour for style in shown}, legend)
    shape = colour | {
        "scale": {"domain": [style.name for style in shown], "range": [style.shape for style in shown]}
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
    points = {
        "mark": {"type": "point", "size": float(np.clip(3000 / devices, 16, 100))}
        | ({"stroke": "white", "strokeWidth": 1} if devices <= 100 else {}),
        "encoding": {
            "color": colour,
            "shape": shape,
            "tooltip": [
                number("device", "Number"),
                {"field": "series", "title": "Route"},
                number("x", "x (m)"),
                number("y", "y (m)"),
            ],
        },
    }
    layers = [_ground(layout["roads"], tracks_m)]
    if len(handovers["x"]):
        crosses = packed([{"series": "Handover"} | handovers])
        crosses["transform"].append({"filter": "datum.step <= frame"})
        mark = {"type": "point", "size": 45, "opacity": 0.55, "aria": False}
        layers.append(crosses | {"mark": mark, "encoding": {"color": colour, "shape": shape}})
    zoom = 1.0 if uavs < 2 else 0.7 if uavs <= len(_UAV_COLOURS) else 0.45
    digits = 0 if np.ptp(axes["x"]["scale"]["domain"]) > 300 else 2
    layers.append(_devices(frames, bs_m, styles, digits) | {"layer": [links, points]})
    if uavs:  # they go under the devices, most of which are near them, and their names above
        signs, names = _uavs(frames, bs_m, styles[2:], zoom)
        layers[-1:] = signs, layers[-1], names
    mast = {"x": bs_m[0], "y": bs_m[1], "label": "BS"}
    layers.append({"data": {"values": [mast]}, "layer": _stations(_MAST, BLUE, max(zoom, 0.7))})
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
            "usermeta": {"keeps_shape": True},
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
