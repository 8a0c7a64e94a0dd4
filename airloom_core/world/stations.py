"""The receivers: station 0 is the base station, and the UAVs follow from 1."""

import numpy as np

from airloom_core import plugins
from airloom_core.arrays import FloatArray
from airloom_core.errors import BadInput
from airloom_core.scenario.schema import Scenario
from airloom_core.user_calls import calling
from airloom_core.world.al_hourani import al_hourani
from airloom_core.world.path_loss import PathLoss, Paths, elevation, macro, power_law
from airloom_core.world.shadowing import Shadowing
from airloom_core.world.uma import uma

PATH_LOSS: plugins.Builtins = {
    "power_law": power_law,
    "elevation": elevation,
    "macro": macro,
    "al_hourani": al_hourani,
    "uma": uma,
}


class Station:
    """The path loss and shadowing between devices and one station."""

    def __init__(self, scenario: Scenario, number: int, height_m: float) -> None:
        geometry = scenario.geometry
        key = "uav_path_loss" if number else "bs_path_loss"
        self.height_m = height_m
        self._number = number
        self._key = f"geometry.{key}"
        self._seed = scenario.seed
        self._path_loss: PathLoss = plugins.build(
            self._key, getattr(geometry, key), PATH_LOSS, geometry, seed=scenario.seed
        )
        self._shadowing = None
        if geometry.shadowing_db:
            self._shadowing = Shadowing(
                geometry.shadowing_db, geometry.shadowing_distance_m, scenario.seed, number
            )
        self._loss_db(self._paths(np.zeros(2), np.full((1, 2), 100.0)))  # a model may refuse its settings

    def gain_and_distance(self, station_m: FloatArray, xy_m: FloatArray) -> tuple[FloatArray, FloatArray]:
        """For devices at `xy_m`, (N, 2). The station is at one place, or at one for each of them."""
        paths = self._paths(station_m, xy_m)
        loss_db = self._loss_db(paths)
        if loss_db.shape != paths.ground_m.shape or loss_db.dtype.kind not in "fiu":
            raise BadInput(
                f"{self._key}: the model gave {loss_db.dtype} of shape {loss_db.shape}; "
                f"return one loss in dB for each of the {len(paths.ground_m)} paths"
            )
        if not loss_db.min() >= -200:
            raise BadInput(f"{self._key}: the model gave {loss_db.min()}; return a loss in dB, or inf")
        if self._shadowing:
            loss_db = loss_db + self._shadowing.loss_db(xy_m)
        return np.exp(loss_db * (-np.log(10) / 10)), paths.distance_m

    def _paths(self, station_m: FloatArray, xy_m: FloatArray) -> Paths:
        ground_m2 = (xy_m[:, 0] - station_m[..., 0]) ** 2 + (xy_m[:, 1] - station_m[..., 1]) ** 2
        distance_m = np.sqrt(np.maximum(ground_m2 + self.height_m**2, 1))
        xy_m.flags.writeable = False
        return Paths(self._number, self.height_m, xy_m, np.sqrt(ground_m2), distance_m)

    def _loss_db(self, paths: Paths) -> FloatArray:
        with calling(self._key, self._path_loss, self._seed):
            return np.asarray(self._path_loss(paths))
