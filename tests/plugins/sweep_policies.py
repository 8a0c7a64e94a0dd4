"""Policies for the tests of the centralized loop and of sweeps."""

import os
import time
from pathlib import Path

from ap_server.importance.samples import equal, importance, uncertainty

# Under these names the loop cannot know them, and asks for one block at a time.
__all__ = ["equal", "importance", "uncertainty"]


def fails_in_some_runs(candidates):
    if os.environ.get("SWEEP_BROKEN") and candidates.rng.random() < 0.5:
        raise ValueError("an unlucky draw")
    return candidates.devices


def waits_in_round_two(candidates):
    if candidates.round == 2 and (flag := os.environ.get("SWEEP_FLAG")):
        Path(flag).touch()
        time.sleep(600)
    return candidates.devices


def fails_in_round_two(candidates):
    if os.environ.get("SWEEP_BROKEN") and candidates.round == 2:
        raise ValueError("broken")
    return candidates.devices


def appends_to(candidates, name):
    with Path(name.removeprefix("file:")).open("a") as file:
        file.write(f"{1 + candidates.round},5\n")
    return candidates.devices
