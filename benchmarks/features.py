"""Time every feature of the federated loop against its floor, and whole commands from start to exit.

    python benchmarks/features.py [rounds] [ceiling] [commands]

`rounds` gives steady updates per second through the Python API, with one 32-sample step a round. The floor is the
same steps in one process, with no wire, radio or records. `ceiling` gives the AP's own CPU time for an
update. `commands` gives the least wall time of three.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import airloom
from airloom_core.datasets.loading import load
from airloom_core.learning.catalogue import Shape, build_model, initial_weights

LIGHT = {"training.local_steps": 1, "training.eval_every": 0, "channel.snr_db": 20}
SIZES = {
    "digits, K=10": {"data.name": "digits", "devices.count": 10, "training.rounds": 300},
    "Fashion-MNIST, K=300": {"data.name": "fashion-mnist", "devices.count": 300, "training.rounds": 12},
}
ANALOG = {"channel.uplink": "analog"}
FEATURES: dict[str, dict[str, Any]] = {
    "ideal uplink": {"channel.uplink": "ideal"},
    "digital uplink": {},
    "digital, packet errors": {"channel.packet_error_rate": 0.1},
    "digital, Rician, Doppler": {"channel.fading": "rician", "channel.doppler_hz": 34},
    "digital, moving vehicles": {"channel.snr_db": None},
    "analog uplink": ANALOG,
    "analog, all relayed": ANALOG | {"relay.share": 1},
    "analog, `greedy`": ANALOG | {"allocation.policy": "greedy"},
    "over the air": {"channel.uplink": "aircomp"},
    "`fedprox`": {"training.algorithm": "fedprox"},
    "`fedadam`": {"training.algorithm": "fedadam"},
    "`scaffold`": {"training.algorithm": "scaffold"},
    "`median`": {"aggregation.rule": "median"},
    "`trimmed_mean`": {"aggregation.rule": "trimmed_mean"},
    "`proportional_fair`": {"scheduling.policy": "proportional_fair"},
    "`quantise`": {"compression.method": "quantise"},
    "`top_k`": {"compression.method": "top_k"},
    "`mlp`": {"model.kind": "mlp"},
    "a checkpoint every round": {"recovery.checkpoint_every_s": 0},
}
PROBLEM = Path(__file__).parents[1] / "examples/energy_problem.toml"
COMMANDS = (
    "--help",
    f"optimize {PROBLEM}",
    "run demo",
    "run fedavg-mnist",
    "run importance-centralized",
    "run importance-distributed",
    "run twin-mnist",
    "sweep demo --vary twin.deadline_s=5,10 --seeds 5 --out sweep",
)
COMPILING = ("run importance-centralized", "run twin-mnist")


def steady_rate(changes: Mapping[str, Any]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        result = airloom.run(changes, out=folder, report=False, progress=False)
        rounds = result.table("rounds").iloc[1:-1]  # the first starts up, and the last evaluates
    return float(rounds.scheduled.iloc[1:].sum() / np.ptp(rounds.wall_time_s))


def floor_rate(changes: Mapping[str, Any], updates: int = 1000) -> float:
    scenario = airloom.load_scenario({}, changes)
    dataset = load(scenario)
    model = build_model(scenario, Shape.of(dataset))
    weights, work = initial_weights(model, 0), airloom.LocalWork(1, 32, 0.1, np.random.default_rng(0))
    with threadpool_limits(1):
        began = time.perf_counter()
        for _ in range(updates):
            model.train(weights.copy(), dataset.train, work)
        return updates / (time.perf_counter() - began)


def rounds() -> None:
    print(f"| feature | {' | '.join(f'{size}: updates/s | of the floor' for size in SIZES)} |")
    print("|---" * (1 + 2 * len(SIZES)) + "|")
    for feature, changes in FEATURES.items():
        cells = []
        for size in SIZES.values():
            rate, floor = steady_rate(LIGHT | size | changes), floor_rate(LIGHT | size | changes)
            cells.append(f"{rate:,.0f} | {rate / floor:.2f}")
        print(f"| {feature} | {' | '.join(cells)} |", flush=True)


def note_cpu(candidates: airloom.Candidates, path: str) -> Any:
    """A scheduler that picks everyone, and writes down the CPU time of the AP that it runs in."""
    with Path(path).open("a") as file:
        print(time.process_time(), file=file)
    return candidates.devices


def ap_cpu_s(changes: Mapping[str, Any]) -> float:
    """The median CPU time of the AP for a round."""
    with tempfile.NamedTemporaryFile() as file:
        steady_rate(
            {**changes, "scheduling.policy": "features:note_cpu", "scheduling.settings.path": file.name}
        )
        return float(np.median(np.diff(np.loadtxt(file.name))))


def ceiling(devices: int = 1000) -> None:
    print("| model | uplink | AP's CPU µs for an update | updates for each CPU second |\n|---|---|---|---|")
    for data, values in (("digits", "650"), ("fashion-mnist", "7,850")):
        for uplink in ("ideal", "digital", "analog"):
            job = {"data.name": data, "devices.count": devices, "training.rounds": 12}
            each_s = ap_cpu_s(LIGHT | job | {"channel.uplink": uplink}) / devices
            print(
                f"| {values} values | {uplink} | {each_s * 1e6:.0f} | {round(1 / each_s, -2):,.0f} |",
                flush=True,
            )


def wall_s(command: str, *, cold: bool = False) -> float:
    with tempfile.TemporaryDirectory() as folder:
        settings = {"PYTHONDONTWRITEBYTECODE": ""} | ({"NUMBA_CACHE_DIR": folder} if cold else {})
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "airloom", *command.split()],
            cwd=folder,
            env=os.environ | settings,
            capture_output=True,
            check=True,
        )
        return time.perf_counter() - began


def commands() -> None:
    print("| `airloom` | seconds | with a cold numba cache |\n|---|---|---|")
    for command in COMMANDS:
        cold = f"{wall_s(command, cold=True):.1f}" if command in COMPILING else ""
        shown = command.replace(str(PROBLEM), "FILE").removesuffix(" --out sweep")
        print(f"| `{shown}` | {min(wall_s(command) for _ in range(3)):.2f} | {cold} |", flush=True)


if __name__ == "__main__":
    for part in (rounds, ceiling, commands):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
