"""What aggregating relays, buffered rounds and planned flight gain.

    python benchmarks/uavs.py [relays] [buffer] [flight]

`relays` gives the AP's CPU time for each device's update, with and without ten relays that aggregate. `buffer` gives
the update rate of buffered rounds beside that of synchronous ones. `flight` gives the vehicles' energy on
`twin-mnist` as a share of that under a hovering UAV.
"""

import sys
import tempfile
from typing import Any

import numpy as np
from features import LIGHT, ap_cpu_s, steady_rate

import airloom

DEVICES = 10_000
CROWD = LIGHT | {"data.name": "fashion-mnist", "devices.count": DEVICES, "training.rounds": 6}
MASTS = {"relay.count": 10, "relay.share": 1, "relay.mast": True}


def relays() -> None:
    cases: dict[str, dict[str, Any]] = {
        "no relay": {},
        "ten that forward": MASTS,
        "ten that aggregate": MASTS | {"relay.mode": "aggregate"},
    }
    print("| relays | AP's CPU µs for an update |\n|---|---|")
    for name, changes in cases.items():
        print(f"| {name} | {ap_cpu_s(CROWD | changes) / DEVICES * 1e6:.1f} |", flush=True)


def buffer() -> None:
    spread = CROWD | {"devices.cpu_hz": {"log_uniform": [2e9 / 30, 2e9]}, "scheduling.per_round": 1000}
    waiting = steady_rate(spread | {"training.rounds": 12})
    print(f"| buffer | updates/s | of synchronous rounds |\n|---|---|---|\n| none | {waiting:,.0f} | 1 |")
    for size in (1000, 100, 10):
        rate = steady_rate(spread | {"training.buffer": size, "training.rounds": max(12, 4000 // size)})
        print(f"| {size} | {rate:,.0f} | {rate / waiting:.2f} |", flush=True)


def flight() -> None:
    with tempfile.TemporaryDirectory() as folder:
        vary = {"relay.flight": ["hover", "follow", "planned"]}
        cells = airloom.sweep(
            "twin-mnist", vary, range(100, 110), out=folder, figure=False, progress=False
        ).cells
    joules = cells.pivot(index="seed", columns="relay.flight", values="energy_j")
    print("| flight | of hovering | least | most |\n|---|---|---|---|")
    for name in ("follow", "planned"):
        each = joules[name] / joules.hover
        print(
            f"| {name} | {np.mean(joules[name]) / np.mean(joules.hover):.3f} | {each.min():.3f} | {each.max():.3f} |"
        )


if __name__ == "__main__":
    for part in (relays, buffer, flight):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
