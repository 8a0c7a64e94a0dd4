"""Runs whose results must survive any change to the pipeline: each bundled scenario of 0.1.0, and each uplink.

    python -m tests.golden.cases

records golden.json anew. Do that only when a result is meant to change, and say so in the changelog.
Vehicles are parked and cycles are stated, so that 0.1.0 gives these results too.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

import airloom

GOLDEN = Path(__file__).with_name("golden.json")
PARKED, GIVEN = {"mobility.speed_km_per_h": 0}, {"channel.snr_db": 10}
SHORT = {"training.rounds": 4, "devices.cycles_per_sample": 7000}
ANALOG, AIRCOMP = SHORT | {"channel.uplink": "analog"}, SHORT | {"channel.uplink": "aircomp"}
FAULTS = {"faults.dropout": 0.2, "faults.stragglers": 0.3, "training.round_limit_s": 0.012}
LOSSES = {"channel.packet_error_rate": 0.2, "channel.jitter_s": 0.001, "faults.garbage_devices": [3]}
NOISY_UAV = {"relay.share": 1, "relay.backhaul_snr_db": 10, "channel.estimate_error": 0.05}
CENTRALIZED = {
    "loop": "centralized",
    "channel.uplink": "analog",
    "channel.snr_db": 4,
    "allocation.blocks": 300,
}
TWIN = PARKED | {"twin.control": "dynamic", "training.rounds": 3}
SURROGATE = {"training.algorithm": "surrogate"}

CASES = {
    "digital": ({}, SHORT | PARKED | {"relay.share": 0.3}),
    "digital with faults": ({}, SHORT | GIVEN | FAULTS | LOSSES | {"compression.method": "top_k"}),
    "ideal": ({}, SHORT | {"channel.uplink": "ideal"}),
    "analog": ({}, ANALOG | PARKED | NOISY_UAV),
    "analog with faults": ({}, ANALOG | GIVEN | FAULTS),
    "greedy": ({}, ANALOG | GIVEN | SURROGATE | {"allocation.policy": "greedy", "allocation.blocks": 25}),
    "aircomp": ({}, AIRCOMP | PARKED),
    "aircomp by UAV": ({}, AIRCOMP | GIVEN | NOISY_UAV | SURROGATE | {"faults.garbage_devices": [3]}),
    "best channel": ({}, ANALOG | PARKED | {"scheduling.policy": "best_channel"}),
    "doppler": ({}, SHORT | GIVEN | {"channel.doppler_hz": 30, "channel.fading": "rician"}),
    "centralized": ({}, CENTRALIZED | {"relay.share": 0.3, "faults.dropout": 0.1}),
    **{
        name: (name, TWIN)
        for name in ("demo", "twin-synthetic", "twin-mnist", "twin-importance", "twin-femnist")
    },
    "fedavg-mnist": ("fedavg-mnist", SHORT),
    "importance-centralized": ("importance-centralized", {"allocation.blocks": 300}),
    "importance-distributed": (
        "importance-distributed",
        {"data.sizes": [100] * 9 + [500], "devices.cycles_per_sample": 7000},
    ),
}
_COLUMNS = {
    "rounds": (
        "loss",
        "scheduled",
        "delivered",
        "blocks_used",
        "compute_energy_j",
        "radio_energy_j",
        "virtual_time_s",
    ),
    "transmissions": ("device", "snr_db", "bits", "start_s", "airtime_s", "delay_s", "power_w"),
}


def digest(name, folder):
    """A few numbers for the weights and for each column, which change with any value or with their order."""

    def mixed(values):
        values = np.nan_to_num(np.asarray(values, float))
        return [len(values), float(np.abs(values) @ np.random.default_rng(0).uniform(1, 2, len(values)))]

    result = airloom.run(*CASES[name], out=folder, report=False, progress=False)
    tables = {table: result.table(table) for table in _COLUMNS}
    columns = {
        f"{table}.{name}": mixed(tables[table][name]) for table in _COLUMNS for name in _COLUMNS[table]
    }
    return columns | {"weights": mixed(result.model.weights)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = [f"{json.dumps(name)}: {json.dumps(digest(name, Path(scratch, name)))}" for name in CASES]
    GOLDEN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
