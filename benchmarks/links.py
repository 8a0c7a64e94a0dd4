"""Each link's rate on 100 devices, as a share of the plain analog uplink's.

    python benchmarks/links.py [--repeats 3]

A device takes one step a round on MNIST's 7,850 weights, so that the link is as much of the round as it can be.
Time is the CPU time of all the run's processes for a round, so other load on the machine matters little. It is the
median over stretches of rounds, which leaves out the start, and it includes the solver, whose wall time is also given.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import airloom
from airloom.runtimes.processes import warm_up

STRETCHES, ROUNDS = 6, 5
BASE = {
    "data.name": "mnist",
    "data.sizes": [64] * 100,
    "devices.count": 100,
    "training.local_steps": 1,
    "training.eval_every": 0,
}
BASE |= {"channel.snr_db": 20, "training.rounds": STRETCHES * ROUNDS + 1}
ANALOG, AIRCOMP = {"channel.uplink": "analog"}, {"channel.uplink": "aircomp"}
PRIVATE = {"privacy.clip": 1.0, "privacy.noise_multiplier": 0.01}
SURFACE = {"code_dir": str(Path(__file__).parents[1] / "examples/reflecting_surface")}
LINKS: dict[str, dict[str, Any]] = {
    "analog": ANALOG,
    "analog, 8 antennas": ANALOG | {"channel.antennas": 8},
    "analog, private": ANALOG | PRIVATE,
    "digital, 8 antennas": {"channel.antennas": 8},
    **{name: AIRCOMP | {"channel.transceiver": name} for name in ("inversion", "optimal", "baa", "one_bit")},
    "baa, Rician, estimates": AIRCOMP
    | {"channel.transceiver": "baa", "channel.fading": "rician", "channel.estimate_error": 0.1},
    "fixed_gain, private": AIRCOMP | PRIVATE | {"channel.transceiver": "fixed_gain"},
    "optimal, 8 antennas": AIRCOMP | {"channel.transceiver": "optimal", "channel.antennas": 8},
    "reflecting surface": SURFACE | {"channel.uplink": "surface:Surface"},
}


def nodes_cpu_s() -> float:
    return sum(sum(node.cpu_times()[:2]) for node in psutil.Process().children(recursive=True))


def measure(changes: dict[str, Any]) -> tuple[float, float]:
    """The CPU time of a round and its solver's wall time."""
    with tempfile.TemporaryDirectory() as folder:
        with airloom.Episode({}, BASE | changes, out=Path(folder, "run"), hosts=1) as episode:
            marks = []
            for _ in range(STRETCHES):
                for _ in range(ROUNDS):
                    episode.step(airloom.Orders())
                marks.append(nodes_cpu_s())
            episode.step(airloom.Orders())
        table = episode.result.table("rounds")
    solver_s = table.solver_wall_time_s.median() if "solver_wall_time_s" in table else 0.0
    return float(np.median(np.diff(marks))) / ROUNDS, solver_s


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print("| link | ms a round | the solver's ms | rate against analog |\n|---|---|---|---|")
    analog_s = 0.0
    warm_up(numba=True, accountant=True)
    for name, changes in LINKS.items():
        round_s, solver_s = min(measure(changes) for _ in range(repeats))
        analog_s = analog_s or round_s
        rate = analog_s / round_s
        print(f"| {name} | {1e3 * round_s:.1f} | {1e3 * solver_s:.1f} | {rate:.2f} |", flush=True)
