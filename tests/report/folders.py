"""Run folders too large to make by running."""

import numpy as np

import airloom
from airloom_core.formats.folder import RunFolder
from airloom_core.formats.records import Records, RoundRow, Transmission
from airloom_core.formats.summary import summarise


def large_run(path, devices, rounds, per_round):
    """Devices take turns, `per_round` at a time; the odd ones go through the UAV. A block costs 1 mJ."""
    scenario = airloom.load_scenario({}, {"devices.count": devices, "relay.share": 0.5})
    RunFolder(path).create(scenario)
    records, rng = Records(path, {}), np.random.default_rng(0)
    for number in range(1, rounds + 1):
        blocks = number * per_round
        row = RoundRow(
            number, loss=1 / number, scheduled=per_round, relayed=per_round // 2, blocks_used=blocks
        )
        row.accuracy = 0.9 - 0.8 * np.exp(-8 * number / rounds) + 0.01 * rng.random()
        row.energy_j = row.radio_energy_j = blocks / 1000
        row.virtual_time_s = number / 3
        records.add_round(row, [])
    records.close()
    rest = Transmission(
        0, 0, "update", "", "delivered", None, 0, None, np.pi, 20800, 0, *[np.e / 7] * 4, 0.001
    )
    tail = ",".join("" if cell is None else str(cell) for cell in rest[4:])
    lines = [f",{device},update,{('bs', 'uav')[device % 2]},{tail}\n" for device in range(devices)] * 2
    with (path / "transmissions.csv").open("a") as file:
        for number in range(1, rounds + 1):
            first = (number - 1) * per_round % devices
            file.write(str(number).join(["", *lines[first : first + per_round]]))
    RunFolder(path).write_summary(summarise(scenario, "completed", row))
    return path
