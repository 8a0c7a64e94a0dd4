"""An ordinary PyTorch project: a data set with augmentation, a network and a training loop. It imports no Airloom."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import Dataset, random_split


class Digits(Dataset):
    def __init__(self, rows, noise=0.0):
        images, labels = load_digits(return_X_y=True)
        self.images = torch.tensor(images[rows] / 16, dtype=torch.float32).view(-1, 1, 8, 8)
        self.targets, self.noise = labels[rows], noise

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, row):
        image = self.images[row]
        return image + self.noise * torch.randn_like(image) if self.noise else image, self.targets[row]


def datasets(noise=0.1):
    train, test = random_split(range(1797), [0.8, 0.2])
    return Digits(train.indices, noise), Digits(test.indices)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)
        )
        self.head = nn.Linear(256, 10)

    def forward(self, images):
        return self.head(self.body(images).view(-1, 256))


def train(net, loader, learning_rate):
    optimizer = torch.optim.AdamW(net.parameters(), lr=learning_rate)
    for images, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(images), labels, label_smoothing=0.1).backward()
        optimizer.step()
