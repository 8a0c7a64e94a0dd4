"""Over-the-air power control with antennas and privacy: python compare.py [SEEDS]"""

import sys

from capped import capped_inversion

import airloom

result = airloom.sweep(
    {
        "data": {"name": "digits"},
        "devices": {"count": 40},
        "training": {"rounds": 8, "learning_rate": 0.5},
        "channel": {"uplink": "aircomp", "truncation_db": -40},
        "privacy": {"clip": 0.5, "noise_multiplier": 0.5},
    },
    vary={"channel.snr_db": [-25, -15, -5], "channel.antennas": [1, 4]},
    series={
        "Capped": {"set": {"channel.transceiver": capped_inversion}},
        "Inversion": {"set": {"channel.transceiver": "inversion"}},
    },
    seeds=int(sys.argv[1]) if sys.argv[1:] else 5,
    x="channel.snr_db",
    preset="ieee",
    out="results",
)
print(result.table(metrics=["accuracy", "epsilon"]))
result.raise_if_failed()
