"""How CPU time and memory grow with devices, rounds and the size of the model.

    python benchmarks/scale.py [devices] [rounds] [model]

Memory is each node's peak resident set, in MB; it includes some 60 MB of libraries that all nodes share.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from airloom.launcher import Launch
from airloom.loading import load_scenario
from airloom.running import prepare
from airloom.runtimes.local import LocalRuntime
from airloom.runtimes.runtime import Event, NodeSpec

SMALL = {"data.name": "synthetic", "training.local_steps": 1, "relay.share": 0.3}
_PLUGINS = Path(__file__).parent.parent / "tests" / "plugins"


class Cost(NamedTuple):
    cpu_s: float
    peak_mb: dict[str, float]
    """By node."""


def wide(megabytes: int, devices: int) -> dict[str, Any]:
    """A model that costs nothing to train, so that what is measured is carrying it."""
    return {
        "code_dir": _PLUGINS,
        "model.kind": "faults_plugins:Wide",
        "model.settings.values": megabytes * 250_000,
        "devices.count": devices,
        "relay.devices": [0],
        "channel.fading": "none",
        "training.rounds": 2,
    }


def measure(folder: Path, changes: dict[str, Any], hosts: int = 2) -> Cost:
    scenario, runtime, endings = load_scenario({}, changes), LocalRuntime(), []

    def watch(event: Event) -> None:
        if event["kind"] == "exit":
            endings.append(event)

    prepare(scenario, folder, "")
    Launch(
        runtime, scenario, NodeSpec("ap", "ap", runtime.credentials, folder=str(folder), hosts=hosts), watch
    ).run()
    return Cost(
        sum(end["cpu_s"] for end in endings), {end["node"]: end["peak_bytes"] / 1e6 for end in endings}
    )


def main() -> None:
    jobs = {
        "devices": {
            f"{count:,} devices, 2 rounds": SMALL | {"devices.count": count, "training.rounds": 2}
            for count in (100, 1000, 10_000, 100_000)
        },
        "rounds": {f"{count:,} rounds": SMALL | {"training.rounds": count} for count in (100, 1000, 10_000)},
        "model": {
            f"{megabytes} MB, {count} devices": wide(megabytes, count)
            for megabytes, count in ((9, 4), (9, 40), (9, 120), (200, 4), (200, 12))
        },
    }
    print(f"{'':28}{'CPU s':>7}{'AP':>7}{'host':>7}{'relay':>7}")
    for part in sys.argv[1:] or jobs:
        for name, changes in jobs[part].items():
            with tempfile.TemporaryDirectory() as scratch:
                cpu_s, peak = measure(Path(scratch), changes)
            host = max(peak["host-0"], peak["host-1"])
            print(f"{name:28}{cpu_s:7.1f}{peak['ap']:7.0f}{host:7.0f}{peak['relay']:7.0f}", flush=True)


if __name__ == "__main__":
    main()
