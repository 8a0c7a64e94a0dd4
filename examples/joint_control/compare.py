"""Joint selection, band and power for a CNN, against FedCS: python compare.py [SEEDS]"""

import sys

from joint import joint

import airloom

scenario = {
    "data": {"name": "digits", "partition": "dirichlet"},
    "model": {"kind": "small_cnn"},
    "training": {"rounds": 100, "learning_rate": 0.3, "stop_at_time_s": 6},
    "devices": {"count": 30, "cpu_hz": {"log_uniform": [2e8, 2e9]}},
    "scheduling": {"per_round": 6},
    "channel": {"total_bandwidth_hz": 1e6},
    "mobility": {"kind": "disc", "radius_m": 500},
    "geometry": {"bs_path_loss": "macro"},
}
series = {"Joint": {"set": {"control.policy": joint}}, "FedCS": {"set": {"control.policy": "fedcs"}}}
seeds = int(sys.argv[1]) if sys.argv[1:] else 5
result = airloom.sweep(scenario, series=series, seeds=seeds, x="virtual_time_s", preset="ieee", out="results")
print(result)
result.raise_if_failed()
