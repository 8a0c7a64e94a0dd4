"""Kill a node or the launcher at a random moment, and compare the run with one that was left alone.

    python benchmarks/kills.py --trials 100

A killed host or relay must be restarted. After a killed AP or launcher the run is resumed. Either way the model,
the summary and every table must match, wall times aside, and no process may be left. A kill counts only if the
run had rounds left to play after it; one that came too late is tried again.
"""

import argparse
import csv
import json
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import count, product
from pathlib import Path
from typing import Any

import numpy as np
import psutil

_FEDERATED = {"relay.share": 0.3, "training.rounds": 60, "training.local_steps": 2, "faults.dropout": 0.1}
_CENTRALIZED = {"loop": "centralized", "relay.share": 0.3, "allocation.blocks": 400, "channel.snr_db": 4}
_SWARM = _FEDERATED | {"relay.count": 2, "relay.mode": "aggregate", "relay.flight": "follow"}
_BUFFERED = {"training.buffer": 4, "devices.cpu_hz.log_uniform": [1e8, 2e9]}
CASES: dict[str, dict[str, Any]] = {
    "scaffold": _FEDERATED
    | {"training.algorithm": "scaffold", "scheduling.policy": "proportional_fair", "faults.uav_outage": 0.2},
    "active": _CENTRALIZED | {"channel.uplink": "analog", "allocation.policy": "active"},
    "fedadam": _FEDERATED
    | {"training.algorithm": "fedadam", "compression.method": "top_k", "scheduling.policy": "round_robin"},
    "importance": _CENTRALIZED | {"channel.uplink": "analog", "faults.dropout": 0.1},
    "twin": {
        "twin.deadline_s": 10,
        "twin.control": "adaptive",
        "training.algorithm": "surrogate",
        "training.batch_size": 0,
        "training.l2": 0.005,
        "training.rounds": 30,
        "twin.max_local_steps": 3,
    },
    "swarm": _SWARM | {"relay.edge_rounds": 3},
    "buffered": _FEDERATED | _BUFFERED,
    "buffered-swarm": _SWARM | _BUFFERED | {"channel.total_bandwidth_hz": 2e6},
    "aircomp": _FEDERATED | {"training.algorithm": "fedavgm", "channel.uplink": "aircomp", "relay.share": 1},
}
VICTIMS = ("ap", "host", "relay", "launcher")
_PATIENCE_S = 120


class Command:
    """`airloom ...` in a process of its own."""

    def __init__(self, *arguments: object, **options: Any) -> None:
        command = [sys.executable, "-m", "airloom", *map(str, arguments)]
        self._popen = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
        )
        self.process = psutil.Process(self._popen.pid)

    def is_running(self) -> bool:
        return self._popen.poll() is None

    def end(self, timeout_s: float = _PATIENCE_S) -> tuple[int, str]:
        """The exit status and the log. Every node holds the log's pipe, so an orphan makes this time out."""
        try:
            log = self._popen.communicate(timeout=timeout_s)[1]
        finally:
            self._popen.kill()
        return self._popen.returncode, log


def start(folder: Path, changes: dict[str, Any], *more: object, **options: Any) -> Command:
    settings = [part for key, value in changes.items() for part in ("--set", f"{key}={value}")]
    defaults = folder.with_suffix(".toml")
    defaults.touch()
    return Command("run", defaults, *settings, "--out", folder, "--hosts", 2, "--no-report", *more, **options)


def rounds_played(folder: Path) -> int:
    """-1 until the first round has begun."""
    with suppress(FileNotFoundError):
        return (folder / "rounds.csv").read_bytes().count(b"\n") - 1
    return -1


def find_node(launcher: psutil.Process, name: str) -> psutil.Process | None:
    with suppress(psutil.NoSuchProcess):
        for process in launcher.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.name() == f"loom-{name}" and process.status() != psutil.STATUS_ZOMBIE:
                    return process
    return None


def strike(
    launcher: psutil.Process,
    is_running: Callable[[], bool],
    folder: Path,
    victim: str,
    after_round: int,
    number: int = signal.SIGKILL,
    delay_s: float = 0.0,
) -> int | None:
    """Signal a node after a round, or at -1 as soon as it is there. Gives the rounds played once that was done."""
    node = None
    while is_running() and not (node and rounds_played(folder) >= after_round):
        node = node or find_node(launcher, "ap" if victim == "launcher" else victim)
        time.sleep(0.002 if node else 0.02)
    time.sleep(delay_s)
    with suppress(psutil.NoSuchProcess):
        if node and is_running():
            (launcher if victim == "launcher" else node).send_signal(number)
            return rounds_played(folder)
    return None


def records(folder: Path) -> dict[str, Any]:
    """All that a run leaves, but for wall times."""
    summary = json.loads((folder / "summary.json").read_text())
    found = {key: value for key, value in summary.items() if "wall_time" not in key}
    found["files"] = sorted(path.name for path in folder.iterdir())
    for path in folder.glob("*.csv"):
        with path.open(newline="") as file:
            columns = zip(*csv.reader(file), strict=True)
            found |= {f"{path.name} {name}": cells for name, *cells in columns if "wall_time" not in name}
    for path in set(folder.glob("*.npz")) - {folder / "checkpoint.npz"}:
        with np.load(path) as arrays:
            found |= {f"{path.name} {name}": array.tobytes() for name, array in arrays.items()}
    return found


def differences(folder: Path, unbroken: Path) -> list[str]:
    ours, theirs = records(folder), records(unbroken)
    return sorted(key for key in ours.keys() | theirs.keys() if ours.get(key) != theirs.get(key))


def trial(folder: Path, case: str, victim: str, unbroken: Path, rng: random.Random) -> tuple[int, list[str]]:
    """Gives the rounds played at the kill, and what went wrong."""
    rounds = rounds_played(unbroken)
    name = f"host-{rng.randrange(2)}" if victim == "host" else victim
    changes = CASES[case] | {"recovery.checkpoint_every_s": rng.choice([0, 0.03, 10])}
    for attempt in count(1):
        shutil.rmtree(folder, ignore_errors=True)
        after_round = -1 if rng.random() < 0.1 else rng.randrange(rounds) // attempt
        run = start(folder, changes)
        delay_s = rng.uniform(0, 0.005)
        landed = strike(run.process, run.is_running, folder, name, after_round, delay_s=delay_s)
        status, log = run.end()
        if landed is not None and landed < rounds:
            break
        if landed is None and status:
            return -1, [f"the run failed by itself: {log}"]
    expected = {"ap": 1, "launcher": -signal.SIGKILL}.get(victim, 0)
    restarted = status == 0 and f"{name} died; starting it again" in log
    if not (restarted or status == expected != 0):
        return landed, [f"exit status {status}: {log}"]
    if status:
        status, log = Command("resume", folder, "--hosts", rng.randint(1, 3), "--no-report").end()
    return landed, [f"resuming gave {status}: {log}"] if status else differences(folder, unbroken)


def kill_many(scratch: Path, plan: list[tuple[str, str]], seed: int) -> Counter[tuple[str, str]]:
    """Try each (case, victim), and count those that matched by loop and victim."""
    matched: Counter[tuple[str, str]] = Counter()
    for number, (case, victim) in enumerate(plan):
        unbroken, folder = scratch / case, scratch / f"trial-{number}"
        if not unbroken.exists():
            status, log = start(unbroken, CASES[case]).end()
            if status:
                raise RuntimeError(log)
        landed, faults = trial(folder, case, victim, unbroken, random.Random(f"{seed} {number}"))
        moment = "while starting" if landed < 0 else f"after round {landed} of {rounds_played(unbroken)}"
        print(f"{number + 1:4} {case:16}{victim:9}{moment:24}{'; '.join(faults) or 'same'}", flush=True)
        matched[CASES[case].get("loop", "federated"), victim] += not faults
    return matched


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    pairs = list(product(CASES, VICTIMS))
    with tempfile.TemporaryDirectory() as scratch:
        plan = [pairs[number % len(pairs)] for number in range(arguments.trials)]
        matched = kill_many(Path(scratch), plan, arguments.seed)
    for (loop, victim), total in sorted(matched.items()):
        print(f"{loop:12}{victim:9}{total:3}")
    print(f"{matched.total()} of {arguments.trials} kills ended with the same hash and records")
    sys.exit(matched.total() != arguments.trials)


if __name__ == "__main__":
    main()
