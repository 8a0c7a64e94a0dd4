"""`training.fit`: the user's own training loop, over the module and a loader of the device's rows."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from airloom_core import plugins
from airloom_core.datasets.parts import Parts
from airloom_core.datasets.samples import Samples
from airloom_core.errors import BadInput
from airloom_core.learning import metering
from airloom_core.learning.model import LocalWork
from airloom_core.learning.pytorch.inputs import Form, tensors_of
from airloom_core.scenario.learning import Training
from airloom_core.user_calls import calling_with_seed

KEY = "training.fit"


class OwnLoop:
    def __init__(self, training: Training, form: Form, parts: Parts | None) -> None:
        assert training.fit
        self._form, self._parts = form, parts
        target = plugins.find(KEY, training.fit, {})
        self._fit = plugins.bind(KEY, target, training, round=1)
        named = self._fit.keywords
        if named.get("local_epochs", 1) is None:
            named["local_epochs"] = 1
        try:
            inspect.signature(target).bind(None, None, **named)
        except TypeError as error:
            raise BadInput(
                f"{KEY}: {error}; it takes the module, the loader, and keys of [training] or [training.settings]"
            ) from None
        self._changing = {"round", "learning_rate", "local_steps"} & named.keys() - training.settings.keys()
        if "learning_rate_decay" in named:  # the loop decays the rate by itself
            self._changing -= {"learning_rate"}
        elif training.learning_rate_decay != 1 and "learning_rate" not in self._changing:
            raise BadInput(
                f"training.learning_rate_decay: give {training.fit} a parameter learning_rate without a default"
            )

    def __call__(self, module: nn.Module, shard: Samples, work: LocalWork, device: torch.device) -> None:
        """Charges the module's passes or, if the loop has run only parts of the module, the rows that it took."""
        rows = _Rows(shard, work.rng, self._form, self._parts, device)
        loader = DataLoader(rows, work.batch_rows(shard), shuffle=True)
        now = {"round": work.round, "learning_rate": work.learning_rate, "local_steps": work.steps}
        with calling_with_seed(KEY, int(work.rng.integers(2**63))), metering.counting() as tally:
            self._fit(module.train(), loader, **{name: now[name] for name in self._changing})
        metering.count(tally.samples if tally.stepped else max(tally.samples, rows.taken))


class _Rows(Dataset[Any]):
    """A shard as a data set: rows have the structure of the user's own, or are (input, label)."""

    def __init__(
        self, shard: Samples, rng: np.random.Generator, form: Form, parts: Parts | None, device: torch.device
    ) -> None:
        self._shard, self._rng, self._form, self._parts, self._device = shard, rng, form, parts, device
        self.taken = 0

    def __len__(self) -> int:
        return len(self._shard)

    def __getitem__(self, row: int) -> Any:
        return _row_of(self._batch([row]))

    def __getitems__(self, rows: Sequence[int]) -> list[Any]:
        batch = self._batch(rows)
        return [_row_of(batch, place) for place in range(len(rows))]

    def _batch(self, rows: Sequence[int]) -> Any:
        self.taken += len(rows)
        chosen = np.array(rows)
        parts = self._parts
        features = torch.from_numpy(self._shard.draw(chosen, self._rng)).to(self._device)
        labels = torch.from_numpy(self._shard.labels[chosen]).to(self._device)
        if parts is None:
            return self._form(features), labels
        labels = labels.view(len(rows), *parts.label.shape).to(getattr(torch, parts.label.dtype))
        if not parts.are_named:
            given = self._form(features)
            return (*given, labels) if isinstance(given, tuple) else (given, labels)
        named = tensors_of(parts, features)
        return named | {parts.label.name: labels} if parts.label.name else (named, labels)


def _row_of(batch: Any, place: int = 0) -> Any:
    if isinstance(batch, Tensor):
        return batch[place]
    if isinstance(batch, Mapping):
        return {name: values[place] for name, values in batch.items()}
    return tuple(_row_of(part, place) for part in batch)
