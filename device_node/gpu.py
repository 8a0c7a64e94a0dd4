"""A host's training on a GPU: which GPU, and which devices go into one batch. This imports PyTorch."""

from collections.abc import Callable, Hashable, Iterable, Mapping

import torch

from airloom_core.arrays import Float32Array
from airloom_core.datasets.samples import Samples
from airloom_core.errors import BadInput
from airloom_core.learning.model import LocalWork
from airloom_core.learning.pytorch import together
from airloom_core.learning.pytorch.model import TorchModel
from airloom_core.rows import Grant


def gpu_of(host: str) -> torch.device:
    """Hosts take the machine's GPUs in turn, by the number at the end of their name."""
    if not torch.cuda.is_available():
        raise BadInput(
            f'training.device: PyTorch {torch.__version__} finds no GPU on this machine; set it to "cpu", or '
            "install a CUDA build of PyTorch and its driver"
        )
    number = host.rpartition("-")[2]
    return torch.device("cuda", int(number) % torch.cuda.device_count() if number.isdecimal() else 0)


class TrainingGroups:
    """When the first device of a group is due, the whole group is trained, and the others' weights are kept."""

    def __init__(
        self, model: TorchModel, shards: Mapping[int, Samples], work_of: Callable[[Grant], LocalWork]
    ) -> None:
        self._model, self._shards, self._work_of = model, shards, work_of
        self._groups: dict[int, list[Grant]] = {}
        self._trained: dict[int, Float32Array] = {}
        self._is_possible = True

    def plan(self, grants: Iterable[Grant]) -> None:
        """`grants` are for devices that start from a model without noise of their own."""
        self._groups, self._trained = {}, {}
        filling: dict[Hashable, list[Grant]] = {}
        for grant in grants:
            shard = self._shards[grant.device]
            work = self._work_of(grant)
            if grant.device in self._groups or not together.suits(self._model, work):
                continue
            kind = grant.older_version, work.learning_rate, together.batch_sizes(shard, work)
            group = filling.setdefault(kind, [])
            group.append(grant)
            self._groups[grant.device] = group
            if len(group) >= min(together.MOST_DEVICES, together.MOST_ROWS // work.batch_rows(shard)):
                del filling[kind]

    def trained(self, device: int, weights: Float32Array) -> Float32Array | None:
        """None for a device that must be trained by itself."""
        group = self._groups.pop(device, [])
        if device not in self._trained and len(group) > 1 and self._is_possible:
            devices = [grant.device for grant in group]
            shards = [self._shards[one] for one in devices]
            works = list(map(self._work_of, group))
            try:
                trained = together.train_together(self._model, weights, shards, works)
                self._trained.update(zip(devices, trained, strict=True))
            except RuntimeError:  # vmap refuses some modules, such as those that branch on their input
                self._is_possible = False
        return self._trained.pop(device, None)
