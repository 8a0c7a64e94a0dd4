"""A small convolutional network with batch normalisation and dropout, for images of any size."""

from torch import nn


def network(image_shape: tuple[int, int], outputs: int, channels: int = 8) -> nn.Module:
    height, width = image_shape
    return nn.Sequential(
        nn.Conv2d(1, channels, 3, padding=1),
        nn.BatchNorm2d(channels),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(channels * (height // 2) * (width // 2), outputs),
    )
