"""The mean gain of every link at any moment of the virtual clock."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from airloom_core import own_code, plugins
from airloom_core.arrays import BoolArray, FloatArray
from airloom_core.errors import BadInput
from airloom_core.scenario.schema import Scenario
from airloom_core.world.al_hourani import al_hourani
from airloom_core.world.path_loss import PathLoss, Paths, elevation, power_law
from airloom_core.world.roads import Roads
from airloom_core.world.shadowing import Shadowing
from airloom_core.world.snr_trace import SnrTrace
from airloom_core.world.uma import uma
from airloom_core.world.vehicle_trace import VehicleTrace

PATH_LOSS: plugins.Builtins = {
    "power_law": power_law,
    "elevation": elevation,
    "al_hourani": al_hourani,
    "uma": uma,
}
BS_M = (0.0, -500.0)
UAV_M = (200.0, 220.0)


@dataclass(frozen=True)
class Links:
    """The first hops of K devices; row 0 is to the base station, row 1 to the UAV. Read-only."""

    gain: FloatArray
    """(2, K): mean power gain, 0 where out of reach."""
    distance_m: FloatArray
    """(2, K): 0 for an absent device, and where a given SNR overrides the geometry."""
    present: BoolArray
    """(K,): whether the device has a vehicle."""

    def __post_init__(self) -> None:
        for values in (self.gain, self.distance_m, self.present):
            values.flags.writeable = False


class _Station:
    """The base station or the UAV, with the path loss and shadowing of its link."""

    def __init__(self, scenario: Scenario, link: int, xy_m: FloatArray, height_m: float) -> None:
        geometry, key = scenario.geometry, ("bs_path_loss", "uav_path_loss")[link]
        self.xy_m, self.height_m, self._link, self._key = xy_m, height_m, link, f"geometry.{key}"
        self._path_loss: PathLoss = plugins.build(
            self._key, getattr(geometry, key), PATH_LOSS, geometry, seed=scenario.seed
        )
        self._shadowing = None
        if geometry.shadowing_db:
            self._shadowing = Shadowing(
                geometry.shadowing_db, geometry.shadowing_distance_m, scenario.seed, link
            )
        self._path_loss(self.paths(xy_m[None] + 100))  # so that a model refuses its settings before the run

    def paths(self, xy_m: FloatArray) -> Paths:
        ground_m2 = (xy_m[:, 0] - self.xy_m[0]) ** 2 + (xy_m[:, 1] - self.xy_m[1]) ** 2
        distance_m = np.sqrt(np.maximum(ground_m2 + self.height_m**2, 1))
        return Paths(self._link, self.height_m, xy_m, np.sqrt(ground_m2), distance_m)

    def gain(self, paths: Paths) -> FloatArray:
        loss_db = np.asarray(self._path_loss(paths))
        if loss_db.shape != paths.ground_m.shape or loss_db.dtype.kind not in "fiu":
            raise BadInput(
                f"{self._key}: the model gave {loss_db.dtype} of shape {loss_db.shape}; "
                f"return one loss in dB for each of the {len(paths.ground_m)} paths"
            )
        if not loss_db.min() >= -200:
            raise BadInput(f"{self._key}: the model gave {loss_db.min()}; return a loss in dB, or inf")
        if self._shadowing:
            loss_db = loss_db + self._shadowing.loss_db(paths.xy_m)
        return np.exp(loss_db * (-np.log(10) / 10))  # type: ignore[no-any-return]


class World:
    """Every answer depends on the scenario and the time alone, never on earlier calls."""

    def __init__(self, scenario: Scenario) -> None:
        mobility, geometry, channel = scenario.mobility, scenario.geometry, scenario.channel
        self._count = scenario.devices.count
        self._vehicles: Roads | VehicleTrace
        shift_m = np.zeros(2)
        if mobility.trace:
            self._vehicles = VehicleTrace(mobility.trace, mobility.coordinates, self._count)
            shift_m = self._vehicles.centre_m - UAV_M
        else:
            self._vehicles = Roads(mobility, self._count, scenario.seed)

        bs_height_m = geometry.bs_height_m
        if bs_height_m is None:
            bs_height_m = 25.0 if geometry.bs_path_loss == "uma" else 0.0
        with own_code.importing(scenario):
            self._stations = (
                _Station(scenario, 0, np.array(geometry.bs_m or shift_m + BS_M), bs_height_m),
                _Station(scenario, 1, np.array(geometry.uav_m or shift_m + UAV_M), geometry.uav_height_m),
            )

        self._snr_db = channel.snr_db
        self._snr_trace = SnrTrace(channel, self._count) if channel.trace else None
        self._gain_at_0_db = channel.noise_w_per_hz * channel.bandwidth_hz / scenario.devices.power_w
        still = self._snr_db is not None or mobility.speed_km_per_h == 0
        self._constant = self._links(0.0) if still and not (mobility.trace or channel.trace) else None

    def at(self, time_s: float) -> Links:
        return self._constant or self._links(time_s)

    def positions(self, time_s: float) -> FloatArray:
        """(K, 2) in metres; NaN for a device without a vehicle."""
        return self._vehicles.positions(time_s)

    def layout(self) -> dict[str, Any]:
        """What a map needs, ready for JSON."""
        bs, uav = self._stations
        return {
            "bs": bs.xy_m.tolist(),
            "uav": [*uav.xy_m.tolist(), uav.height_m],
            "roads": self._vehicles.polylines() if isinstance(self._vehicles, Roads) else [],
        }

    def notes(self, time_s: float) -> list[str]:
        """What a run that lasted until `time_s` must tell its user."""
        notes = self._vehicles.notes(time_s) if isinstance(self._vehicles, VehicleTrace) else []
        return notes + (self._snr_trace.notes(time_s) if self._snr_trace else [])

    def _links(self, time_s: float) -> Links:
        gain, distance_m = np.zeros((2, self._count)), np.zeros((2, self._count))
        snr_db = self._snr_trace.snr_db(time_s) if self._snr_trace else self._snr_db
        if snr_db is not None:
            present = np.ones(self._count, bool)
            if isinstance(self._vehicles, VehicleTrace):
                present = ~np.isnan(self.positions(time_s)[:, 0])
            gain[:] = 10 ** (snr_db / 10) * self._gain_at_0_db * present
            return Links(gain, distance_m, present)
        xy_m = self.positions(time_s)
        present = ~np.isnan(xy_m[:, 0])
        if present.any():
            chosen = slice(None) if present.all() else present
            xy_m = xy_m[chosen]
            xy_m.flags.writeable = False
            for link, station in enumerate(self._stations):
                paths = station.paths(xy_m)
                distance_m[link, chosen] = paths.distance_m
                gain[link, chosen] = station.gain(paths)
        return Links(gain, distance_m, present)
