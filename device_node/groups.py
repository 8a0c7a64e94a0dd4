"""Which of a host's devices are trained together, in one batch."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from types import ModuleType

from airloom_core.arrays import Float32Array
from airloom_core.datasets.samples import Samples
from airloom_core.learning.model import LocalWork, Model, ordered_samples
from airloom_core.rows import WAVE_KEYS, Grant


class TrainingGroups:
    """When the first device of a group is due, the whole group is trained, and the others' weights are kept.

    `method` is a module with `most_together` and `train_together`: `learning.stacked` or `pytorch.together`.
    """

    def __init__(
        self,
        method: ModuleType,
        model: Model,
        shards: Mapping[int, Samples],
        work_of: Callable[[Grant], LocalWork],
    ) -> None:
        self._method = method
        self._model = model
        self._shards = shards
        self._work_of = work_of
        self._groups: dict[int, list[Grant]] = {}
        """By ticket, as is the next."""
        self._trained: dict[int, tuple[Float32Array, int]] = {}
        self._is_possible = True

    def plan(self, grants: Iterable[Grant], values: int, batch_size: int, by_epochs: bool) -> None:
        """`grants` are for devices that start from a model of so many `values`, without noise of their own."""
        self._groups = {}
        self._trained = {}
        filling: dict[Hashable, list[Grant]] = {}
        most: dict[Hashable, int] = {}
        planned = set()
        for grant in grants:
            if grant.device in planned:
                continue
            planned.add(grant.device)
            shard = self._shards[grant.device]
            held = len(shard)
            batches = held if by_epochs or held <= (batch_size or held) else None
            kind = grant.older_version, grant.round % WAVE_KEYS, grant.steps, batches
            if kind not in most:
                most[kind] = self._method.most_together(self._model, values, shard, self._work_of(grant))
            self._groups[grant.ticket] = group = filling.setdefault(kind, [])
            group.append(grant)
            if len(group) >= most[kind]:
                del filling[kind]

    def trained(self, grant: Grant, weights: Float32Array) -> tuple[Float32Array, int] | None:
        """The device's new weights and the samples that it processed, or None if it must be trained by itself."""
        group = self._groups.pop(grant.ticket, [])
        if grant.ticket not in self._trained and len(group) > 1 and self._is_possible:
            shards = [self._shards[each.device] for each in group]
            works = list(map(self._work_of, group))
            work = works[0]
            samples = int(
                ordered_samples(self._model, len(shards[0]), work.steps, work.batch_size, work.by_epochs)
            )
            try:
                trained = self._method.train_together(self._model, weights, shards, works)
            except RuntimeError:
                # PyTorch's vmap refuses some modules, such as those that branch on their input.
                self._is_possible = False
            else:
                self._trained |= {
                    each.ticket: (own, samples) for each, own in zip(group, trained, strict=True)
                }
        return self._trained.pop(grant.ticket, None)
