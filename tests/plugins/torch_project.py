"""Data sets, modules and training loops as PyTorch's users write them."""

import numpy as np
import torch
from torch import nn
from torch.utils.data import TensorDataset


def _images(rows, seed):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(rows) % 3
    return torch.randn(rows, 2, 4, 4, generator=generator) + labels.view(-1, 1, 1, 1), labels


def for_each_device(sizes=(20, 33, 47)):
    return [TensorDataset(*_images(size, size)) for size in sizes], TensorDataset(*_images(30, 0))


class Noisy:
    def __init__(self, rows, seed):
        self.images, self.labels = _images(rows, seed)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, row):
        return self.images[row] + 0.1 * torch.randn(2, 4, 4) + 0.1 * np.random.rand(), int(self.labels[row])  # noqa: NPY002


def augmented():
    return Noisy(90, 1), Noisy(30, 0)


def sentences():
    """Of several lengths. The class is whether token 70,000 is there."""
    rng = np.random.default_rng(0)
    rows = [rng.integers(1, 9, 2 + row % 4).tolist() + [70_000] * (row % 2) for row in range(80)]
    rows = [
        {"text": "words", "idx": n, "input_ids": ids, "attention_mask": [1] * len(ids), "label": n % 2}
        for n, ids in enumerate(rows)
    ]
    return rows[:60], rows[60:]


class Bag(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(70_001, 2), nn.Linear(2, 1)
        nn.init.zeros_(self.table.weight)

    def forward(self, input_ids, attention_mask):
        return self.head((self.table(input_ids) * attention_mask[..., None]).sum(1)).squeeze(1), None


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4)
        self.head = nn.Linear(16, 3)

    def forward(self, images):
        return self.head(torch.tanh(self.norm(self.conv(images))).view(-1, 16))


class Branching(Net):
    def forward(self, images):
        return (
            super().forward(images if images.sum() > 0 else -images)
            if self.training
            else super().forward(images)
        )


def fit(module, loader, learning_rate, local_epochs, batches=100):
    optimizer = torch.optim.SGD(module.parameters(), lr=learning_rate, momentum=0.9)
    for _ in range(local_epochs):
        for number, (images, labels) in enumerate(loader):
            if number == batches:
                break
            optimizer.zero_grad()
            nn.functional.cross_entropy(module(images), labels).backward()
            optimizer.step()
    assert nn.utils.parameters_to_vector(module.parameters()).isfinite().all()
