"""Vehicles that do not wait for each other, against synchronous rounds, to a figure: python compare.py"""

from pathlib import Path

import airloom

result = airloom.sweep(
    "vehicles-async",
    set={"code_dir": str(Path(__file__).parent), "training.rounds": 1000, "training.stop_at_time_s": 15},
    series={
        "FedAvg": {"set": {"training.buffer": None}},
        "FedBuff": {},
        "FedBuff, hinge": {"set": {"training.staleness": "hinge:hinge"}},
        "FedAsync": {"set": {"training.algorithm": "fedasync", "training.buffer": 1}},
    },
    seeds=2,
    x="virtual_time_s",
    out="runs/asynchronous",
)
print(result)
