"""The rows that a host holds."""

from collections.abc import Iterable

from airloom_core.arrays import IntArray
from airloom_core.datasets.dataset import Dataset
from airloom_core.datasets.samples import Samples


class Shards(dict[int, Samples]):
    """The training rows of the host's own devices. Those of any other device are gathered when they are needed."""

    def __init__(self, dataset: Dataset, rows: list[IntArray], devices: Iterable[int], split: str) -> None:
        self._train: Samples | None = dataset.train
        self._rows = rows
        self._guest = dict[int, Samples]()
        self.held_out: Samples | None = dataset.held_out(split)
        super().__init__({device: self._gather(device) for device in devices})

    def __missing__(self, device: int) -> Samples:
        if device not in self._guest:
            self._guest = {device: self._gather(device)}
        return self._guest[device]

    def keep_only(self, *, all_devices: bool, held_out: bool) -> None:
        """Free the rows that the AP will not ask for."""
        if not all_devices:
            self._train = None
            self._rows = []
        if not held_out:
            self.held_out = None

    def _gather(self, device: int) -> Samples:
        assert self._train is not None
        shard = self._train.take(self._rows[device])
        shard.stored.flags.writeable = shard.labels.flags.writeable = False
        return shard
