"""The tables that place things: `[mobility]` and `[geometry]`."""

from typing import Annotated, Literal

from pydantic import Field

from airloom_core.scenario.conditions import (
    FEDERATED,
    GEOMETRY,
    UAV,
)
from airloom_core.scenario.declarations import (
    ALWAYS,
    Condition,
    Derived,
    Implies,
    Synonyms,
    above_zero,
    is_set,
    is_unset,
    one_of,
)
from airloom_core.scenario.section import MOST, Pluggable, Section, UserPath

Metres = Annotated[float, Field(ge=-1e8, le=1e8)]
Point = tuple[Metres, Metres]

Degrees = Annotated[float, Field(ge=-1e6, le=1e6)]
_BACKHAUL = one_of("relay.backhaul", "radio")
_DRAWN = GEOMETRY & is_unset("mobility.trace") & is_unset("mobility.positions_m")
_ROADS = _DRAWN & one_of("mobility.kind", "roads")


def _path_loss(*models: str) -> Condition:
    """One of the links in use has one of these models."""
    to_bs = one_of("geometry.bs_path_loss", *models)
    either = to_bs | (UAV & one_of("geometry.uav_path_loss", *models))
    return GEOMETRY & either.worded(f"{to_bs.words} (or the same for a UAV's uav_path_loss)")


class Mobility(Section):
    """Where devices are, and how they move."""

    kind: Annotated[Literal["roads", "disc", "waypoint"], _DRAWN] = "roads"
    """Under `roads`, devices drive on two crossing roads. Under `disc`, they are stationary and uniformly
    distributed in a disc around the base station. Under `waypoint`, they move from one random point in that disc to
    the next."""
    radius_m: Annotated[
        float,
        _DRAWN,
        one_of("mobility.kind", "disc", "waypoint"),
        Implies("mobility.kind", "disc"),
        Synonyms("cell_radius"),
    ] = Field(default=500.0, ge=1, le=1e7)
    """The disc's radius."""
    positions_m: Annotated[list[Point] | None, GEOMETRY, is_unset("mobility.trace")] = None
    """A fixed position [x, y] for each device."""
    speed_km_per_h: Annotated[
        float, _DRAWN, one_of("mobility.kind", "roads", "waypoint"), Synonyms("velocity", "speed_kmh")
    ] = Field(default=40.0, ge=0, le=2000)
    """The speed on the roads or between waypoints. With 0, every device stays where it starts."""
    road_length_m: Annotated[float, _ROADS] = Field(default=800.0, ge=1, le=1e6)
    """How far each road extends from the crossing, in each direction."""
    crossing_m: Annotated[Point, _ROADS] = (200.0, 172.0)
    """Where the roads cross, as [x, y]."""
    headings_deg: Annotated[tuple[Degrees, Degrees], _ROADS] = (45.0, 153.43)
    """Directions of the two roads, anticlockwise from the x axis."""
    trace: Annotated[UserPath | None, ALWAYS] = None
    """SUMO floating-car data to replay in place of the roads: XML, plain or gzipped."""
    coordinates: Annotated[Literal["metres", "lonlat"] | None, is_set("mobility.trace")] = None
    """Whether x and y in `trace` are metres, or longitude and latitude. Unset, it is found from the file."""


class Geometry(Pluggable):
    """Where the base station and the UAV are, and the path loss to each."""

    bs_m: Annotated[Point | None, GEOMETRY | _BACKHAUL, Derived()] = None
    """The base station's position [x, y]. Unset, it is [0, -500]. With a mobility trace, it is the trace's centre
    plus [-200, -720]."""
    bs_height_m: Annotated[
        float | None,
        GEOMETRY,
        Derived(lambda scenario: 25.0 if scenario.geometry.bs_path_loss == "uma" else 0.0),
    ] = Field(default=None, ge=0, le=1e4)
    """The height of the base station's antenna. Unset, it is 25 for `uma` and otherwise 0."""
    uav_m: Annotated[
        Point | Annotated[list[Point], Field(min_length=1, max_length=64)] | None,
        FEDERATED | GEOMETRY,
        UAV,
        Derived(),
    ] = None
    """Where each UAV starts, as an [x, y] or a list of them. Unset, one UAV starts at [200, 220] over the roads, or
    at the centre of a trace or of given positions. Several UAVs start on a circle around that point. In a disc, they
    start on a circle of half its radius."""
    uav_height_m: Annotated[float, GEOMETRY | _BACKHAUL, UAV, Synonyms("altitude", "uav_altitude")] = Field(
        default=100.0, gt=0, le=1e7
    )
    """Height at which the UAVs fly."""
    bs_path_loss: Annotated[str, GEOMETRY] = "power_law"
    """Path loss to the base station: `power_law`, `macro`, `elevation`, `al_hourani`, `uma` or `module:name`."""
    uav_path_loss: Annotated[str, GEOMETRY, UAV] = "elevation"
    """Path loss to the UAV, from the same choices."""
    carrier_hz: Annotated[
        float, _path_loss("power_law", "al_hourani", "uma") | _BACKHAUL, Synonyms("carrier_frequency", "fc")
    ] = Field(default=915e6, ge=1e6, le=1e12)
    """Carrier frequency, for `power_law`, `al_hourani` and `uma`."""
    exponent: Annotated[float, _path_loss("power_law"), Synonyms("path_loss_exponent")] = Field(
        default=2.65, ge=1, le=8
    )
    """`power_law`: the path-loss exponent."""
    environment: Annotated[
        Literal["suburban", "urban", "dense_urban", "high_rise"], _path_loss("al_hourani")
    ] = "urban"
    """`al_hourani`: the kind of city."""
    line_of_sight: Annotated[Literal["random", "always", "never"], _path_loss("uma"), Synonyms("los")] = (
        "random"
    )
    """`uma`: whether a place has a line of sight; `random` draws it with the standard's probability."""
    device_height_m: Annotated[float, _path_loss("uma")] = Field(default=1.5, ge=1.5, le=13)
    """`uma`: height of a device's antenna. The other models put it on the ground."""
    shadowing_db: Annotated[float, GEOMETRY] = Field(default=0.0, ge=0, le=30)
    """The standard deviation of log-normal shadowing, on the links to all stations. With 0, there is no
    shadowing."""
    shadowing_distance_m: Annotated[float, GEOMETRY, above_zero("geometry.shadowing_db")] = Field(
        default=50.0, ge=0.1, le=MOST
    )
    """Distance over which the correlation of shadowing falls to 1/e."""
