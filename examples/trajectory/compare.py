"""Two aggregating UAVs on four kinds of trajectory: python compare.py [SEEDS]"""

import sys

from weakest import to_the_weakest

import airloom

flights = {"To the weakest": to_the_weakest, "Hover": "hover", "Follow": "follow", "Planned": "planned"}
result = airloom.sweep(
    "uav-swarm",
    set={"relay.count": 2, "training.rounds": 12, "devices.power_w": 1e-5},  # so that distance matters
    series={name: {"set": {"relay.flight": flight}} for name, flight in flights.items()},
    seeds=int(sys.argv[1]) if sys.argv[1:] else 5,
    x="round",
    y="radio_energy_j",
    preset="ieee",
    out="results",
)
print(result.table(metrics=["radio_energy_j", "virtual_time_s", "accuracy"]))
result.raise_if_failed()
