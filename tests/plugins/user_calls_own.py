"""Users' code that draws from global generators, works more than it was told, or shares attributes."""

import math
import random
from dataclasses import replace

import numpy as np

import airloom
from airloom_core.learning.linear import Logistic

DRAWN_AT_IMPORT = random.random()


class Epochs(airloom.FedAvg):
    def train(self, local):
        steps = 5 * math.ceil(len(local.shard) / local.work.batch_size)
        return local.model.train(local.weights, local.shard, replace(local.work, steps=steps))


class Noisy(Logistic):
    def __init__(self, features, outputs):
        super().__init__(features, outputs)
        self.gain = DRAWN_AT_IMPORT + np.random.rand()  # noqa: NPY002

    def initial(self, rng):
        return np.random.rand(*self.shape).ravel()  # noqa: NPY002

    def scores(self, weights, features):
        return super().scores(weights, features * np.float32(self.gain + random.random()))


class Dithered(airloom.Compressor):
    error_feedback = True

    def compress(self, update, rng):
        return [update * random.uniform(0.9, 1)]

    def expand(self, arrays, size):
        return arrays[0] * random.uniform(0.9, 1)


class Switch(airloom.FedAvg):
    """Adds 1, 10, 1, 10 and so on to every weight, with 100 more from the second round."""

    def __init__(self):
        self.amount, self.history = np.array([1.0]), []

    def step(self, round):
        self.amount[0] = 11 - self.amount[0]
        self.late = 100
        self.history.append(round.update)
        return super().step(round)

    @property
    def total(self):
        return self.amount[0] + getattr(self, "late", 0)

    def train(self, local):
        assert not local.extras
        return local.weights + self.total
