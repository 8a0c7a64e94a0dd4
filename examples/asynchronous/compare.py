"""Vehicles that do not wait for each other, against synchronous rounds: python compare.py [SEEDS]"""

import sys

from hinge import hinge

import airloom

result = airloom.sweep(
    "vehicles-async",
    set={"training.rounds": 1000, "training.stop_at_time_s": 15},
    series={
        "FedBuff, hinge": {"set": {"training.staleness": hinge}},
        "FedBuff": {},
        "FedAsync": {"set": {"training.algorithm": "fedasync", "training.buffer": 1}},
        "FedAvg": {"set": {"training.buffer": None}},
    },
    seeds=int(sys.argv[1]) if sys.argv[1:] else 5,
    x="virtual_time_s",
    preset="ieee",
    out="results",
)
print(result.table())  # a run ends with the round that passes 15 s, so mind the column of times
result.raise_if_failed()
