"""Loss-aware matching of resource blocks, on skewed data: python compare.py [SEEDS]"""

import sys

from fresh_matching import FreshMatching

import airloom

result = airloom.sweep(
    "resource-blocks",
    set={"data.partition": "dirichlet"},
    series={
        "Fresh matching": {"set": {"control.policy": FreshMatching}},
        "Matching": {"set": {"control.policy": "matching"}},
        "Random pairs": {"set": {"control.policy": "random_pairs"}},
    },
    seeds=int(sys.argv[1]) if sys.argv[1:] else 5,
    x="round",
    preset="ieee",
    out="results",
)
print(result)
result.raise_if_failed()
