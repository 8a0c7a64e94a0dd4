"""Over-the-air power control with antennas and privacy, to a figure: python compare.py"""

from pathlib import Path

import airloom

scenario = {
    "code_dir": str(Path(__file__).parent),
    "data": {"name": "digits"},
    "devices": {"count": 40},
    "training": {"rounds": 8, "learning_rate": 0.5},
    "channel": {"uplink": "aircomp", "truncation_db": -40},
    "privacy": {"clip": 0.5, "noise_multiplier": 0.5},
}
vary = {
    "channel.snr_db": [-25, -15, -5],
    "channel.transceiver": ["inversion", "capped:capped_inversion"],
    "channel.antennas": [1, 4],
}
result = airloom.sweep(scenario, vary=vary, seeds=2, x="channel.snr_db", out="runs/power-control")
print(result)
