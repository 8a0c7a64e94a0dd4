"""How each contender is started on a network."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.versus_flower.contenders import (
    AIRLOOM,
    FLOWER_PYTHON,
    ROOT,
    start_airloom,
    start_flower,
    start_peer,
)
from benchmarks.versus_flower.flower import MODES
from benchmarks.versus_flower.networks.job import BATCH, LEARNING_RATE, STEPS, NetworkJob

PFL, BARE = "pfl", "bare"
PYTHONS = {
    **dict.fromkeys(MODES, FLOWER_PYTHON),
    PFL: ROOT / ".venv-pfl/bin/python",
    BARE: Path(sys.executable),
}
"""The interpreter of each of Airloom's peers."""


def _scenario(job: NetworkJob) -> dict[str, Any]:
    return {
        "code_dir": str(ROOT),
        "data": {"name": "mnist"},
        "devices": {"count": job.devices},
        "scheduling": {"policy": "random", "per_round": job.per_round},
        "model": {"kind": f"{__package__}.models:{job.network}"},
        "training": {
            "rounds": job.rounds,
            "local_steps": STEPS,
            "batch_size": BATCH,
            "learning_rate": LEARNING_RATE,
        },
        "channel": {"uplink": "digital", "fading": "rayleigh", "snr_db": 20},
    }


def start(contender: str, job: NetworkJob, home: Path) -> subprocess.Popen[bytes]:
    if contender == AIRLOOM:
        return start_airloom(_scenario(job), job.out, home)
    if contender in MODES:
        return start_flower(contender, job, home)
    program, job = ("bare", replace(job, threads=1)) if contender == BARE else ("pfl_research", job)
    return start_peer(
        [str(PYTHONS[contender]), "-m", f"{__package__}.{program}", job.to_json()], job.out, home
    )
