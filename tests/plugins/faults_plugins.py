"""Users' code that is slow, large, careless or fatal."""

import ctypes
import os
import signal
import subprocess
from pathlib import Path

import numpy as np

from airloom_core.learning.algorithms.fedavg import FedAvg
from airloom_core.learning.model import Model


def _is_due(local, turn):
    local.state["turns"] = local.state.get("turns", np.zeros((), int)) + 1
    return local.device == 0 and local.state["turns"] == turn


class Stalling(FedAvg):
    """Device 0's second update holds the interpreter's lock, as a long call into C does."""

    def __init__(self, marker, seconds, helper=False):
        self.marker, self.seconds, self.helper = Path(marker), seconds, helper

    def train(self, local):
        if _is_due(local, 2):
            if self.helper:
                subprocess.Popen(["sleep", "100"])
            self.marker.touch()
            ctypes.PyDLL(None).sleep(self.seconds)
            self.marker.unlink()
        return super().train(local)


class Fatal(FedAvg):
    """While `marker` exists, device 0's third update kills its host, or raises."""

    def __init__(self, marker, how="kill"):
        self.marker, self.how = Path(marker), how

    def train(self, local):
        if _is_due(local, 3) and self.marker.exists():
            if self.how == "raise":
                raise ZeroDivisionError("a bug of the user's")
            if self.how == "fork" and os.fork() == 0:  # a worker that keeps the host's sockets open
                signal.pause()
            if self.how == "fork":
                self.marker.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().train(local)


class InPlace(FedAvg):
    """Gives FedAvg's answer, and then ruins all that it was handed."""

    def train(self, local):
        trained = super().train(local).copy()
        local.weights[:] = np.nan
        return trained

    def step(self, round):
        np.add(round.weights, round.update, out=round.weights)
        round.update[:] = np.nan
        return round.weights


class Spoiling(FedAvg):
    def __init__(self, devices, how):
        self.devices, self.how = devices, how

    def train(self, local):
        weights = super().train(local)
        if local.device not in self.devices:
            return weights
        if self.how in ("nan", "inf"):
            weights[3] = float(self.how)
            return weights
        return {"long": np.append(weights, 0), "matrix": weights[None], "none": None}[self.how]


class Hoarding(FedAvg):
    """Device 0 remembers far more than the model's size."""

    def train(self, local):
        if local.device == 0:
            local.state["hoard"] = np.ones(3_000_000, np.float32)
        return super().train(local)


class Wide(Model):
    """Training adds the same ramp on every device, so the weights after any round are known."""

    def __init__(self, values):
        self.values = values

    def initial(self, rng):
        return np.zeros(self.values, np.float32)

    def predict(self, weights, features):
        return np.zeros(len(features), np.int64)

    def loss(self, weights, features, labels):
        return 1.0

    def train(self, weights, shard, work):
        weights.reshape(-1, 1000)[:] += np.arange(1000, dtype=np.float32)
        return weights


def weightless(blocks):
    return np.arange(len(blocks.samples)), np.zeros(len(blocks.samples))
