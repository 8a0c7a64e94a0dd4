"""budgets.csv: what a centralized run would have come to with fewer blocks."""

import hashlib

from airloom_core.arrays import Float32Array
from ap_server.records import Records, RoundRow

_COLUMNS = ("blocks_used", "accuracy", "loss", "samples_received", "compute_energy_j", "radio_energy_j")


class Budgets:
    def __init__(self, records: Records) -> None:
        self._table = records.table(
            "budgets", [*_COLUMNS, "energy_j", "virtual_time_s", "rounds", "model_sha256"]
        )

    def add(self, row: RoundRow, weights: Float32Array) -> None:
        copied = [getattr(row, column) for column in _COLUMNS]
        energy_j, digest = row.compute_energy_j + row.radio_energy_j, hashlib.sha256(weights.data).hexdigest()
        self._table.append([[*copied, energy_j, row.virtual_time_s, row.round, digest]])
