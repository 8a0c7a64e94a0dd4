"""The work, as Flower's clients and the bare loop do it: FedAvg of a PyTorch module, in a user's plain code.

The other environments import this too, so it needs nothing but numpy and PyTorch.
"""

import json
import time
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from airloom_core.arrays import Array
from benchmarks.versus_flower.networks import models

STEPS, BATCH, LEARNING_RATE, TEST_BATCH = 20, 32, 0.05, 256


@dataclass(frozen=True)
class NetworkJob:
    """One run. Like Airloom, it leaves rounds.csv in `out`."""

    network: str
    """A class of models.py."""
    data: str
    """A folder of arrays: features.npy and labels.npy in device order, and the test set's."""
    threads: int
    """With which the server evaluates."""
    out: str = ""
    devices: int = 100
    per_round: int = 10
    rounds: int = 1_000_000

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))

    @property
    def module(self) -> nn.Module:
        return _module(self.network)

    def initial(self) -> Array:
        return _weights(self.module)

    def test_set(self) -> tuple[Tensor, Tensor]:
        return _rows(self.data, "test_")

    def batches(self, device: int, round: int) -> tuple[Tensor, Tensor, Tensor]:
        """A device's images and labels, and the rows of each of its steps."""
        images, labels = (array.chunk(self.devices)[device] for array in _rows(self.data, ""))
        rng = np.random.default_rng([device, round])
        rows = np.array([rng.choice(len(labels), BATCH, replace=False) for _ in range(STEPS)])
        return images, labels, torch.from_numpy(rows)

    def train(self, weights: Array, device: int, round: int) -> tuple[Array, int]:
        """A device's weights after a round, and the size of its shard."""
        module, (images, labels, steps) = _load(self.module, weights).train(), self.batches(device, round)
        optimizer = torch.optim.SGD(module.parameters(), LEARNING_RATE)
        for rows in steps:
            optimizer.zero_grad()
            nn.functional.cross_entropy(module(images[rows]), labels[rows]).backward()
            optimizer.step()
        return _weights(module), len(labels)

    def record(self, round: int, weights: Array) -> None:
        """Evaluate, and note the end of a round; round 0 is the start."""
        if round:
            torch.set_num_threads(self.threads)
            module, (images, labels), right, loss = (
                _load(self.module, weights).eval(),
                self.test_set(),
                0,
                0.0,
            )
            with torch.no_grad():
                for x, y in zip(images.split(TEST_BATCH), labels.split(TEST_BATCH), strict=True):
                    scores = module(x)
                    loss += nn.functional.cross_entropy(scores, y, reduction="sum").item()
                    right += int((scores.argmax(dim=1) == y).sum())
            self.note(round, right / len(labels))

    def note(self, round: int, accuracy: float) -> None:
        with Path(self.out, "rounds.csv").open("a") as table:
            table.write(
                "round,wall_time_s,accuracy\n" * (round == 1) + f"{round},{time.monotonic()},{accuracy}\n"
            )


@cache
def _module(network: str) -> nn.Module:
    torch.manual_seed(0)
    return getattr(models, network)()


@cache
def _rows(folder: str, prefix: str) -> tuple[Tensor, Tensor]:
    """Ready float32 images, in pages that all workers share."""
    images, labels = (np.load(Path(folder, f"{prefix}{name}.npy"), "c") for name in ("features", "labels"))
    return torch.from_numpy(images).view(-1, 1, 28, 28), torch.from_numpy(labels)


def _tensors(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]


def _weights(module: nn.Module) -> Array:
    return torch.cat([tensor.ravel() for tensor in _tensors(module)]).numpy()


def _load(module: nn.Module, weights: Array) -> nn.Module:
    tensors = _tensors(module)
    for tensor, values in zip(
        tensors, torch.tensor(weights).split([t.numel() for t in tensors]), strict=True
    ):
        tensor.copy_(values.view_as(tensor))
    return module
