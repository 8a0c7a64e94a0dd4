import os
import signal
import time
from pathlib import Path

import numpy as np

import airloom


def _turn(local):
    """How often this device has trained, this time included."""
    local.state["turns"] = local.state.get("turns", np.zeros(1)) + 1
    return local.state["turns"][0]


class Struck(airloom.FedAvg):
    """FedAvg whose host gets the signal `sign` in a device's second turn, once on each machine."""

    def __init__(self, sign):
        self.sign = sign

    def train(self, local):
        if _turn(local) == 2 and not (mark := Path.home() / self.sign).exists():
            mark.touch()
            os.kill(os.getpid(), signal.Signals[self.sign])
        return super().train(local)


class Held(airloom.FedAvg):
    """FedAvg that stays in a device's second turn while the machine has the file ~/hold."""

    def train(self, local):
        second = _turn(local) == 2
        while second and (Path.home() / "hold").exists():
            (Path.home() / "held").touch()
            time.sleep(0.05)
        return super().train(local)


class Broken(airloom.FedAvg):
    def train(self, local):
        print("words from the trainer")
        raise ValueError("the trainer's own fault")


def broken_scheduler(candidates):
    raise ValueError("the scheduler's own fault")
