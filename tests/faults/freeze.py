"""Store unfinished runs of this release in formats/, for every later one to resume.

    python -m tests.faults.freeze

Run it once for each release. Each run's `unbroken` folder has what this release made of it without a stop.
A run that is already there is left alone, as the folder of a release that is out must never be rewritten.
"""

import shutil
import signal
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks import kills

SMALL = {"devices.count": 3, "training.rounds": 6, "data.name": "synthetic", "channel.snr_db": 10}
CENTRALIZED = {"loop": "centralized", "channel.uplink": "analog", "channel.snr_db": 4, "devices.count": 2}
TWIN = kills.CASES["twin"] | {"devices.count": 2, "training.rounds": 5, "data.name": "synthetic"}
OWN_FILES = {
    "data.path": "links.csv",
    "data.label": "load",
    "channel.trace": "sinr.csv",
    "devices.count": 2,
    "training.rounds": 6,
}
RUNS = {
    "scaffold": kills.CASES["scaffold"] | SMALL | {"compression.method": "top_k", "compression.keep": 0.5},
    "fedadam": kills.CASES["fedadam"] | SMALL,
    "aircomp": kills.CASES["aircomp"] | SMALL,
    "analog": SMALL | {"training.algorithm": "fedprox", "channel.uplink": "analog"},
    "active": CENTRALIZED | {"allocation.policy": "active", "allocation.blocks": 16},
    "importance": CENTRALIZED | {"allocation.blocks": 40, "allocation.also_at": [2, 36]},
    "static": TWIN | {"twin.control": "static", "mobility.speed_km_per_h": 0},
    "own-files": OWN_FILES,
    "guessed-files": OWN_FILES | {"data.path": "counts.csv", "channel.trace": "receivers.csv"},
}
_FILES = {
    "counts.csv": "hour,load\n" + "".join(f"{n % 24},{n % 25 * 3 // 2}\n" for n in range(200)),
    "receivers.csv": "time_msec,rnti,sinr\n" + "".join(f"{n // 2 * 10},{n % 2},{9 + n}\n" for n in range(8)),
    "links.csv": "distance,band,load\n"
    + "".join(f"{n * 7 % 50 if n % 9 else 'NA'},{'ab'[n % 2]},{n % 3}\n" for n in range(90)),
    "sinr.csv": "time_s,sinr\n" + "".join(f"{n * 100},{12 + n}\n" for n in range(4)),
}


def freeze(home: Path, changes: dict, scratch: Path) -> None:
    whole, folder = scratch / "whole", scratch / "run"
    files = [name for name in _FILES if name in changes.values()]
    for name in files:
        (scratch / name).write_text(_FILES[name])
    changes = changes | {"recovery.checkpoint_every_s": 0}
    status, log = kills.start(whole, changes, cwd=scratch).end()
    assert status == 0, log
    speed = kills.records(whole)["virtual_time_s"] / 5
    run = kills.start(folder, changes, "--realtime", speed, cwd=scratch)
    kills.strike(run.process, run.is_running, folder, "launcher", 3, signal.SIGTERM)
    run.end()
    assert kills.rounds_played(folder) < kills.rounds_played(whole)
    shutil.copytree(folder, home, ignore=shutil.ignore_patterns(".*"))
    unneeded = shutil.ignore_patterns(".*", "checkpoint.npz", "scenario.toml", "samples.npz")
    shutil.copytree(whole, home / "unbroken", ignore=unneeded)
    for path in (home / "scenario.toml", home / "summary.json", home / "unbroken/summary.json"):
        path.write_text(path.read_text().replace(f"{scratch}/", "files/"))
    for name in files:
        (home / "files").mkdir(exist_ok=True)
        shutil.copy(scratch / name, home / "files")


def main() -> None:
    for name, changes in RUNS.items():
        home = Path(__file__).with_name("formats") / version("airloom") / name
        if not home.exists():
            with tempfile.TemporaryDirectory() as scratch:
                freeze(home, changes, Path(scratch))


if __name__ == "__main__":
    main()
