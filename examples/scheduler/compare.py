"""Compare the scheduler of fresh.py with two built-in ones: python compare.py [SEEDS]"""

import sys
from pathlib import Path

import airloom

result = airloom.sweep(
    Path(__file__).with_name("scenario.toml"),
    vary={"scheduling.policy": ["fresh:FreshAndStrong", "random", "best_channel"]},
    seeds=int(sys.argv[1]) if sys.argv[1:] else 5,
    x="round",
    out="runs/schedulers",
)
print(result)
print(result.gain("scheduling.policy", "random"))
