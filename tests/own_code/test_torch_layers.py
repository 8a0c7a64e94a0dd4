"""Modules with embeddings, recurrent layers, batch normalisation or complex weights, against plain PyTorch."""

import copy

import numpy as np
import pytest

import airloom
from airloom_core.learning.shape import Shape
from airloom_core.scenario.learning import ModelSettings
from airloom_core.user_calls import seeded

torch = pytest.importorskip("torch", reason="needs PyTorch")
nn = torch.nn


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, values):
        return self.function(values)


CASES = {
    "embedding": (
        lambda: [Apply(torch.Tensor.long), nn.Embedding(9, 2), nn.Flatten(), nn.Linear(32, 3)],
        (5, 16),
    ),
    "lstm": (
        lambda: [nn.LSTM(16, 4, batch_first=True), Apply(lambda out: out[0].flatten(1)), nn.Linear(4, 3)],
        (5, 1, 16),
    ),
    "one image": (
        lambda: [nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 3)],
        (1, 1, 4, 4),
    ),
    "complex": (
        lambda: [
            nn.Linear(16, 5),
            Apply(lambda values: values * (1 + 2j)),
            nn.Linear(5, 3, dtype=torch.cfloat),
            Apply(torch.abs),
        ],
        (5, 16),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_training_agrees_with_plain_pytorch(case):
    from airloom_core.learning.pytorch.model import TorchModel

    layers, shape = CASES[case]
    with seeded(0):
        plain = nn.Sequential(*layers())
    rng = np.random.default_rng(0)
    x, y = rng.integers(9, size=(shape[0], 16)).astype(np.float32), np.arange(shape[0]) % 3
    data = Shape(
        16, 3, True, (4, 4) if len(shape) == 4 else None, airloom.Samples(x, y).take(np.arange(3) % len(y))
    )
    model = TorchModel(copy.deepcopy(plain), data, ModelSettings())
    trained = model.train(model.initial(rng), airloom.Samples(x, y), airloom.LocalWork(3, 0, 0.01, rng))

    sgd = torch.optim.SGD(plain.parameters(), lr=0.01)
    for _ in range(3):
        sgd.zero_grad()
        nn.functional.cross_entropy(plain(torch.tensor(x).view(shape)), torch.tensor(y)).backward()
        sgd.step()
    for name, values in model.load(trained).state_dict().items():
        if "num_batches" not in name:
            torch.testing.assert_close(values, plain.state_dict()[name])
    assert model.multiply_adds() > 0


@pytest.mark.parametrize("size", [(8, 6), (7, 6)])
@pytest.mark.parametrize(
    "pool", [{}, {"stride": 1}, {"padding": 1}, {"dilation": 2}, {"ceil_mode": True}, {"stride": (2, 2)}]
)
def test_pooling_and_views_with_channels_last_give_the_values_of_plain_pytorch(size, pool):
    from airloom_core.learning.pytorch.layout import ChannelsLast

    images = torch.randn(3, 5, *size, generator=torch.Generator().manual_seed(0))
    images[0, 0, 2, 2] = torch.nan
    expected = nn.MaxPool2d(2, **pool)(images).view(3, -1)
    with ChannelsLast():
        for _ in range(2):  # the second view is known to need a copy
            pooled = nn.MaxPool2d(2, **pool)(images.contiguous(memory_format=torch.channels_last))
            torch.testing.assert_close(pooled.view(3, -1), expected, rtol=0, atol=0, equal_nan=True)
