"""device_accuracy.csv: the global model's accuracy on each device's held-out rows."""

from typing import NamedTuple

import numpy as np

from airloom_core.arrays import BoolArray, FloatArray, IntArray
from airloom_core.formats.records import Records
from airloom_core.scenario.evaluation import PER_DEVICE_COLUMNS


class PerDevice(NamedTuple):
    """Scores of the devices that have held-out rows."""

    devices: IntArray
    rows: IntArray
    accuracy: FloatArray

    @classmethod
    def of(cls, holders: IntArray, right: BoolArray) -> "PerDevice":
        """From the device of each row, which is negative if it has none, and whether its answer was right."""
        holders, right = holders[holders >= 0], right[holders >= 0]
        devices, rows = np.unique(holders, return_counts=True)
        return cls(devices, rows, np.bincount(holders, right)[devices] / rows)

    def figures(self) -> dict[str, float | None]:
        """The mean, the least and the standard deviation, where every device counts alike."""
        if not (values := self.accuracy).size:
            return dict.fromkeys(PER_DEVICE_COLUMNS)
        return dict(
            zip(PER_DEVICE_COLUMNS, map(float, (values.mean(), values.min(), values.std())), strict=True)
        )


class PerDeviceTable:
    def __init__(self, records: Records) -> None:
        self._table = records.table("device_accuracy", ("round", "device", "rows", "accuracy"))

    def add(self, round: int, scores: PerDevice) -> None:
        self._table.append(
            [(round, *row) for row in zip(*(column.tolist() for column in scores), strict=True)]
        )
