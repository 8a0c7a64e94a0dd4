"""budgets.csv: what a centralized run would have come to with fewer blocks."""

from airloom_core.arrays import Float32Array
from airloom_core.formats.records import Records, RoundRow
from airloom_core.formats.summary import model_sha256

_COLUMNS = ("blocks_used", "accuracy", "loss", "samples_received", "compute_energy_j", "radio_energy_j")


class Budgets:
    def __init__(self, records: Records, metrics: list[str]) -> None:
        self._metrics = metrics
        self._table = records.table(
            "budgets", [*_COLUMNS, "energy_j", "virtual_time_s", "rounds", "model_sha256", *metrics]
        )

    def add(self, row: RoundRow, weights: Float32Array) -> None:
        copied = [getattr(row, column) for column in _COLUMNS]
        energy_j = row.compute_energy_j + row.radio_energy_j
        digest = model_sha256(weights)
        self._table.append(
            [[*copied, energy_j, row.virtual_time_s, row.round, digest, *map(row.logged.get, self._metrics)]]
        )
