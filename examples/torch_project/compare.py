"""An existing PyTorch project over an analog uplink, at two SNRs: python compare.py [SEEDS]"""

import sys
from pathlib import Path

import airloom

result = airloom.sweep(
    Path(__file__).with_name("scenario.toml"),
    vary={"channel.snr_db": [-10, 10]},
    seeds=int(sys.argv[1]) if sys.argv[1:] else 5,
    x="round",
    preset="ieee",
    out="results",
)
print(result)
result.raise_if_failed()
