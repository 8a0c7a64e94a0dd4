"""The tables that place things: `[mobility]` and `[geometry]`."""

from typing import Annotated, Literal

from pydantic import Field

from airloom_core.scenario.section import Pluggable, Section, UserPath

Metres = Annotated[float, Field(ge=-1e8, le=1e8)]
Point = tuple[Metres, Metres]


class Mobility(Section):
    """How devices move: on two crossing roads, or as a trace says."""

    speed_km_per_h: float = Field(default=40.0, ge=0, le=2000)
    """Speed on the roads; 0 parks every vehicle where it starts."""
    road_length_m: float = Field(default=800.0, ge=1, le=1e6)
    """How far each road runs from the crossing, each way."""
    crossing_m: Point = (200.0, 172.0)
    """Where the roads cross, as [x, y]."""
    headings_deg: tuple[float, float] = (45.0, 153.43)
    """Directions of the two roads, anticlockwise from the x axis."""
    trace: UserPath | None = None
    """SUMO floating-car data to replay in place of the roads: XML, plain or gzipped."""
    coordinates: Literal["metres", "lonlat"] | None = None
    """What x and y in `trace` are; found from the file when unset."""


class Geometry(Pluggable):
    """Where the base station and the UAV are, and the path loss to each."""

    bs_m: Point | None = None
    """The base station's [x, y]. Unset, it is [0, -500], or [-200, -720] from a trace's centre."""
    bs_height_m: float | None = Field(default=None, ge=0, le=1e4)
    """Height of its antenna. Unset, it is 25 for `uma` and otherwise 0."""
    uav_m: Point | None = None
    """The UAV's [x, y]. Unset, it is [200, 220], or a trace's centre."""
    uav_height_m: float = Field(default=100.0, gt=0, le=1e7)
    """Height at which it hovers."""
    bs_path_loss: str = "power_law"
    """Path loss to the base station: `power_law`, `elevation`, `al_hourani`, `uma` or `module:name`."""
    uav_path_loss: str = "elevation"
    """Path loss to the UAV, from the same choices."""
    carrier_hz: float = Field(default=915e6, ge=1e6, le=1e12)
    """Carrier frequency, for `power_law`, `al_hourani` and `uma`."""
    exponent: float = Field(default=2.65, ge=1, le=8)
    """`power_law`: the path-loss exponent."""
    environment: Literal["suburban", "urban", "dense_urban", "high_rise"] = "urban"
    """`al_hourani`: the kind of city."""
    line_of_sight: Literal["random", "always", "never"] = "random"
    """`uma`: whether a place has a line of sight; `random` draws it with the standard's probability."""
    device_height_m: float = Field(default=1.5, ge=1.5, le=13)
    """`uma`: height of a device's antenna. The other models put it on the ground."""
    shadowing_db: float = Field(default=0.0, ge=0, le=30)
    """Standard deviation of log-normal shadowing on both links; 0 is none."""
    shadowing_distance_m: float = Field(default=50.0, ge=0.1)
    """Distance over which the correlation of shadowing falls to 1/e."""
