"""PyTorch modules with all that is awkward to send."""

import random

import torch
from torch import nn


def normalised(features, outputs):
    return nn.Sequential(nn.Linear(features, 12), nn.BatchNorm1d(12), nn.Tanh(), nn.Linear(12, outputs))


class Awkward(nn.Module):
    def __init__(self, outputs, hidden=16):
        super().__init__()
        self.frozen = nn.Linear(64, 64).requires_grad_(False)
        self.unused = nn.Parameter(torch.ones(3))
        self.register_buffer("order", torch.randperm(64))
        self.register_buffer("mask", torch.tensor([0.0] * outputs + [-torch.inf]))
        self.register_buffer("seen", torch.zeros(1))
        self.body = nn.Sequential(
            nn.LazyLinear(hidden), nn.BatchNorm1d(hidden, momentum=None), nn.ReLU(), nn.Dropout(0.2)
        )
        self.head = nn.Linear(hidden, outputs)

    def forward(self, rows):
        if self.training:
            self.seen = 0.9 * self.seen + 0.1 * rows.mean()
            rows = rows * random.uniform(0.9, 1.1)
        return self.head(self.body(rows[:, self.order] + self.frozen(rows))) + self.mask.exp()[:-1]


def channels_first(outputs):
    return nn.Sequential(nn.Conv2d(3, outputs, 4), nn.Flatten())


def wrong_width(features):
    return nn.Linear(features, 3)


class Absolute(nn.Linear):
    def __init__(self, features):
        super().__init__(features, 1)

    def forward(self, rows):
        return super().forward(rows).squeeze(1)

    def loss(self, scores, labels):
        return (scores - labels).abs().mean()
