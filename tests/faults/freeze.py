"""Store unfinished runs of this release in formats/, for every later one to resume.

    python -m tests.faults.freeze

Run it once for each release. Never rewrite the folder of a release that is out.
"""

import shutil
import signal
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks import kills

SMALL = {"devices.count": 2, "training.rounds": 4, "faults.dropout": 0}
RUNS = {
    "federated": kills.CASES["scaffold"] | SMALL | {"data.name": "synthetic", "compression.method": "top_k"},
    "centralized": kills.CASES["active"] | {"devices.count": 2, "allocation.blocks": 12},
    "twin": kills.CASES["twin"] | SMALL | {"data.name": "synthetic"},
}


def main() -> None:
    home = Path(__file__).with_name("formats") / version("airloom")
    shutil.rmtree(home, ignore_errors=True)
    for name, changes in RUNS.items():
        with tempfile.TemporaryDirectory() as scratch:
            whole, folder = Path(scratch, "whole"), Path(scratch, "run")
            kills.start(whole, changes).end()
            run = kills.start(folder, changes, "--realtime", kills.records(whole)["virtual_time_s"] / 8)
            kills.strike(run.process, run.is_running, folder, "launcher", 2, signal.SIGINT)
            run.end()
            shutil.copytree(folder, home / name, ignore=shutil.ignore_patterns(".*"))


if __name__ == "__main__":
    main()
