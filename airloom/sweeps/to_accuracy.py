"""What a run took to reach a target accuracy, and means that do not hide the runs that never did."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from airloom_core.formats.reader import NUMBER, WORD, Tail, rounds_of

REACHED = "reached_accuracy"
TO_ACCURACY = {
    "time_to_accuracy_s": "virtual_time_s",
    "energy_to_accuracy_j": "energy_j",
    "bits_to_accuracy": "bits_sent",
    "rounds_to_accuracy": "rounds",
}
"""Each with the same figure of the whole run."""

_SENT = {"round": NUMBER, "bits": NUMBER, "airtime_s": NUMBER, "status": WORD}


def measure(folder: Path, target: float, rounds: int) -> dict[str, Any]:
    """At the first evaluation that reaches `target` within the first `rounds` of a completed run."""
    rows = np.concatenate([*rounds_of(folder).batches()])
    reaching = rows[(rows["accuracy"] >= target) & (rows["round"] <= rounds)]
    bits = _bits_so_far(folder, rounds)
    found = {REACHED: bool(reaching.size), "bits_sent": bits[rounds] or None}
    for first in reaching[:1]:
        found |= {
            "time_to_accuracy_s": first["virtual_time_s"],
            "energy_to_accuracy_j": first["energy_j"],
            "bits_to_accuracy": bits[int(first["round"])] if bits[rounds] else None,
            "rounds_to_accuracy": int(first["round"]),
        }
    return found


def _bits_so_far(folder: Path, rounds: int) -> list[int]:
    """After each round from 0 on. An upload that was begun counts whole, and analog values count nothing."""
    bits = np.zeros(rounds + 1)
    for rows in Tail(folder / "transmissions.csv", _SENT).batches():
        begun = (rows["airtime_s"] > 0) | (rows["status"] == b"delivered")
        sent = rows[begun & (rows["bits"] > 0) & (rows["round"] <= rounds)]
        bits += np.bincount(sent["round"].astype(int), sent["bits"], rounds + 1)
    return [int(total) for total in bits.cumsum()]


def lower_bounds(cells: pd.DataFrame, point: pd.Series) -> pd.DataFrame:
    """For each setting, the means in which a run that never reached the target counts with all that it took."""
    bounds = {
        f"{metric}_at_least": cells[metric].astype(float).fillna(cells[whole].astype(float))
        for metric, whole in TO_ACCURACY.items()
        if metric in cells and whole in cells
    }
    return pd.DataFrame(bounds, cells.index).groupby(point, sort=False).mean()
