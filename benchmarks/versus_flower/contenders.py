"""How each contender is started: alone with loopback, in namespaces that end all its processes with it."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from airloom.runtimes.environment import ONE_THREAD
from airloom_core.datasets.download import folder_of
from airloom_core.datasets.loading import load
from airloom_core.datasets.partition import partition
from airloom_core.scenario.schema import Scenario
from benchmarks.versus_flower.job import LEARNING_RATE, SEED, STEPS_AND_BATCH, Job

ROOT = Path(__file__).parents[2]
FLOWER_PYTHON = ROOT / ".venv-flower/bin/python"

AIRLOOM, RELAYED, IDEAL, BARE = "Airloom", "Airloom, half relayed", "Airloom, ideal channel", "numpy"

_ISOLATE = (
    *("unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"', "sh"),
)
_FLOWER_SETTINGS = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "FLWR_LOG_LEVEL": "ERROR",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_worker_niceness": "0",
}
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26)}


def _scenario(contender: str, job: Job) -> dict[str, Any]:
    steps, batch = STEPS_AND_BATCH[job.work]
    return {
        "seed": SEED,
        "data": {"name": "mnist"},
        "devices": {"count": job.devices},
        "training": {
            "rounds": job.rounds,
            "local_steps": steps,
            "batch_size": batch,
            "learning_rate": LEARNING_RATE,
            "eval_every": 0,
        },
        "channel": {
            "uplink": "ideal" if contender == IDEAL else "analog",
            "fading": "rayleigh",
            "snr_db": 20,
        },
        "allocation": {"policy": "equal"},
        "relay": {"share": 0.5 if contender == RELAYED else 0.0},
    }


def write_data(devices: int, folder: str) -> None:
    """Airloom's shards and test set, ready for the others to use. MNIST is downloaded here if need be."""
    scenario = Scenario.model_validate(
        {"seed": SEED, "data": {"name": "mnist"}, "devices": {"count": devices}}
    )
    dataset = load(scenario)
    train = dataset.train.take(np.concatenate(partition(dataset, scenario)))
    for prefix, samples in (("", train), ("test_", dataset.test)):
        for name, array in (("features", samples.features()), ("labels", samples.labels)):
            with Path(folder, f"{prefix}{name}.npy").open("wb") as file:
                np.save(file, array)
                os.fsync(file.fileno())  # or the disk would be written during a timed run


def start(contender: str, job: Job, home: Path) -> subprocess.Popen[bytes]:
    """`contender` is one of the names above, or a mode of Flower. What it prints goes to `home`/log."""
    if contender in (AIRLOOM, RELAYED, IDEAL):
        return start_airloom(_scenario(contender, job), job.out, home)
    if contender == BARE:
        return start_peer([sys.executable, "-m", f"{__package__}.bare", job.to_json()], job.out, home)
    return start_flower(contender, job, home)


def start_airloom(scenario: dict[str, Any], out: str, home: Path) -> subprocess.Popen[bytes]:
    file = home / "scenario.toml"
    file.write_text(tomli_w.dumps(scenario))
    return _isolated(
        [sys.executable, "-m", "airloom", "run", str(file), "--out", out, "--no-report"], home, {}
    )


def start_flower(mode: str, job: Any, home: Path) -> subprocess.Popen[bytes]:
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks cloud metadata addresses
    kind = type(job)
    program = f"from {kind.__module__} import {kind.__name__} as Job; from {__package__}.flower import main; main(Job)"
    settings = _FLOWER_SETTINGS | {"HOME": str(home), "RAY_TMPDIR": str(home)}
    return start_peer([str(FLOWER_PYTHON), "-c", program, mode, job.to_json()], job.out, home, settings)


def start_peer(
    command: list[str], out: str, home: Path, settings: dict[str, str] | None = None
) -> subprocess.Popen[bytes]:
    Path(out).mkdir()
    return _isolated(
        command, home, ONE_THREAD | _KEEP_FREED_MEMORY | {"PYTHONPATH": str(ROOT)} | (settings or {})
    )


def _isolated(command: list[str], home: Path, settings: dict[str, str]) -> subprocess.Popen[bytes]:
    settings = settings | {"AIRLOOM_DATA": str(folder_of("mnist").resolve().parent)}
    settings["PYTHONDONTWRITEBYTECODE"] = ""  # compiling the imports would count as launch time
    with (home / "log").open("wb") as log:
        return subprocess.Popen(
            [*_ISOLATE, *command],
            cwd=home,
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
