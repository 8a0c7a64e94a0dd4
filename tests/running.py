"""Short ways for tests to run scenarios and read what they leave."""

import csv
import itertools
import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import numpy as np

import airloom

PLUGINS = Path(__file__).parent / "plugins"
AIRLOOM = [sys.executable, "-m", "airloom"]
_PORTS = itertools.count(20_000 + os.getpid() % 97 * 100)


def run(tmp_path, changes=None, scenario=None, **options):
    """A few rounds on the digits, by default; `module:name` is found in tests/plugins.

    Without a `scenario`, a sample costs 7,000 cycles under any model, which keeps expected times simple.
    """
    base = {"code_dir": str(PLUGINS)}
    if scenario is None and (changes or {}).get("loop") != "centralized":
        base["training.rounds"] = 3
    options = {"progress": False, "report": False} | options
    scenario = {"devices.cycles_per_sample": 7000} if scenario is None else scenario
    return airloom.run(scenario, base | (changes or {}), out=tmp_path / uuid.uuid4().hex, **options)


def rows(folder, table):
    with (Path(folder) / f"{table}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def column(folder, table, name):
    return np.array([float(row[name] or "nan") for row in rows(folder, table)])


def weights(folder):
    with np.load(Path(folder) / "model.npz") as model:
        return model["weights"]


def settings(changes):
    """Command-line arguments for changes whose values are numbers, lists of numbers or text."""
    return [part for key, value in changes.items() for part in ("--set", f"{key}={value}")]


def cli(*arguments, cwd=None, timeout=120):
    command = [*AIRLOOM, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=timeout, check=False)


def free_port():
    """A port that nothing else takes before the test does.

    It lies below those that the system hands out, and each of pytest's workers counts from a place of its own.
    """
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


def wait_until(condition, timeout_s=60):
    give_up = time.monotonic() + timeout_s
    while not (outcome := condition()):
        assert time.monotonic() < give_up, "waited in vain"
        time.sleep(0.02)
    return outcome
