"""Vehicles that do not wait for each other, against synchronous rounds, to a figure: python compare.py"""

from pathlib import Path

import airloom

result = airloom.sweep(
    "vehicles-async",
    set={"code_dir": str(Path(__file__).parent)},
    series={
        "FedAvg": {"set": {"training.buffer": None, "training.rounds": 12}},
        "FedBuff": {},
        "FedBuff, hinge": {"set": {"training.staleness": "hinge:hinge"}},
        "FedAsync": {"set": {"training.algorithm": "fedasync", "training.buffer": 1, "training.rounds": 200}},
    },
    seeds=3,
    x="virtual_time_s",
    out="runs/asynchronous",
)
print(result)
