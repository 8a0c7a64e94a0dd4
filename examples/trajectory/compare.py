"""Two aggregating UAVs on four kinds of trajectory, to a figure: python compare.py"""

from pathlib import Path

import airloom

result = airloom.sweep(
    "uav-swarm",
    set={"code_dir": str(Path(__file__).parent), "relay.count": 2, "training.rounds": 12},
    vary={"relay.flight": ["hover", "follow", "planned", "weakest:to_the_weakest"]},
    seeds=2,
    x="round",
    y="radio_energy_j",
    out="runs/trajectories",
)
print(result)
