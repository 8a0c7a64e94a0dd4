"""The work, as Flower's clients and the bare loop do it: FedAvg of a logistic model in plain numpy.

Flower's environment imports this too, so it needs nothing but numpy.
"""

import json
import time
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from airloom_core.arrays import Array
from airloom_core.randomness import Purpose, generator

SEED = 0
LEARNING_RATE = 0.1
SHAPE = (785, 10)
STEPS_AND_BATCH = {"light": (1, 32), "heavy": (30, 0)}
_VALUES_PER_PAGE = 1024


@dataclass(frozen=True)
class Job:
    """One run. Like Airloom, it leaves rounds.csv and model.npz in `out`."""

    work: str
    devices: int
    rounds: int
    data: str
    """A folder of features.npy and labels.npy, whose rows are in device order."""
    out: str

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))

    @property
    def per_round(self) -> int:
        return self.devices

    def initial(self) -> Array:
        return np.zeros(SHAPE, np.float32)

    def train(self, weights: Array, device: int, round: int) -> tuple[Array, int]:
        """A device's weights after a round, and the size of its shard. Batches are those Airloom draws."""
        x, y = features, labels = _shards(self.data, self.devices)[device]
        steps, batch = STEPS_AND_BATCH[self.work]
        rng = generator(SEED, Purpose.TRAINING, device, round) if batch else None
        weights = weights.copy()
        for _ in range(steps):
            if rng:
                rows = rng.choice(len(labels), batch, replace=False, shuffle=False)
                x, y = features[rows], labels[rows]
            slope = np.asfortranarray(x @ weights[:-1] + weights[-1])
            slope -= slope.max(axis=1, keepdims=True)
            np.exp(slope, out=slope)
            slope /= slope.sum(axis=1, keepdims=True)
            slope[np.arange(len(y)), y] -= 1
            slope *= LEARNING_RATE / len(y)
            weights[:-1] -= x.T @ slope
            weights[-1] -= slope.sum(axis=0)
        return weights, len(labels)

    def record(self, round: int, weights: Array, clock_s: float | None = None) -> None:
        """Note the end of a round; round 0 is the start."""
        with Path(self.out, "rounds.csv").open("a") as table:
            table.write(f"{round},{clock_s or time.monotonic()}\n" if round else "round,wall_time_s\n")
        if round == self.rounds:
            np.savez(Path(self.out, "model.npz"), weights=weights.ravel())


@cache
def _shards(folder: str, devices: int) -> list[tuple[Array, Array]]:
    """Ready float32 features, in pages that all workers share and that are mapped before any timed round."""
    features = np.asarray(np.load(Path(folder, "features.npy"), mmap_mode="r"))
    features.ravel()[::_VALUES_PER_PAGE].sum()
    labels = np.load(Path(folder, "labels.npy"))
    return list(zip(np.array_split(features, devices), np.array_split(labels, devices), strict=True))
