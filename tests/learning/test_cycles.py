"""A model's cycles for one sample, against operations counted by hand."""

import numpy as np
import pytest

from airloom_core.datasets.samples import Samples
from airloom_core.errors import BadInput
from airloom_core.learning.catalogue import cycles_per_sample
from airloom_core.learning.linear import Linear, Logistic
from airloom_core.learning.mlp import Mlp
from airloom_core.learning.svm.model import Svm


def cycles(multiply_adds):
    return pytest.approx(7000 * multiply_adds / 15700)


def test_built_in_models_cost_in_proportion_to_their_operations():
    assert cycles_per_sample(Logistic(784, 10)) == 7000
    assert cycles_per_sample(Linear(9, 1)) == cycles(20)
    assert cycles_per_sample(Svm(784, 10)) == cycles(2 * 9 * 785)
    assert cycles_per_sample(Mlp(64, 10, True, [30])) == cycles(2 * 65 * 30 + 2 * 31 * 10 + 300)


@pytest.mark.parametrize("count", [0, None, float("nan"), "many"])
def test_a_users_model_may_state_its_own_cost_as_a_positive_number(count):
    class Own(Logistic):
        def multiply_adds(self):
            return self.count

    model = Own(3, 2)
    model.count = 31400
    assert cycles_per_sample(model) == 14000
    model.count = count
    with pytest.raises(BadInput, match="multiply_adds must give a positive number"):
        cycles_per_sample(model)


def test_torch_modules_cost_their_real_operations():
    nn = pytest.importorskip("torch.nn", reason="needs PyTorch")
    from airloom_core.learning.pytorch.model import TorchModel
    from airloom_core.learning.shape import Shape
    from airloom_core.scenario.learning import ModelSettings

    def of(*layers, features=64):
        shape = Shape(features, 10, True, None, Samples(np.eye(3, features), np.arange(3)))
        return cycles_per_sample(TorchModel(nn.Sequential(*layers), shape, ModelSettings()))

    class Last(nn.Module):
        def forward(self, outputs):
            return outputs[0][:, -1]

    assert of(nn.Linear(784, 10), features=784) == 7000
    assert of(nn.Linear(64, 30), nn.ReLU(), nn.Linear(30, 10)) == cycles_per_sample(Mlp(64, 10, True, [30]))

    first, second = nn.Conv2d(1, 10, 3, bias=False), nn.Conv2d(10, 10, 6, groups=10, bias=False)
    assert of(nn.Unflatten(1, (1, 8, 8)), first, second, nn.Flatten()) == cycles(2 * 36 * 90 + 3 * 360)

    steps = nn.Unflatten(1, (8, 8))
    for kind, gates in ((nn.LSTM, 4), (nn.GRU, 3), (nn.RNN, 1)):
        # Neither the input nor the first hidden state needs a gradient.
        count = gates * 10 * (8 * 2 * 8 + (8 * 3 - 1) * 10)
        assert of(steps, kind(8, 10, batch_first=True, bias=False), Last()) == cycles(count)

    attention = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True, bias=False)
    count = 8 * (2 * 3 * 64 + 3 * (64 + 2 * 8 * 8 + 2 * 128)) + 2 * 16 + 3 * 640
    assert of(steps, attention, nn.Flatten(), nn.Linear(64, 10, bias=False)) == cycles(count)
