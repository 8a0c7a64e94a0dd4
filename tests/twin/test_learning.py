"""The surrogate, the dissimilarity and the perceptron, each against a plain formula or another library."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airloom.figures.optimum import Objective
from airloom_core.datasets.loading import load
from airloom_core.datasets.partition import partition
from airloom_core.errors import BadInput
from airloom_core.learning.mlp import Mlp
from tests import needs, running
from tests.twin.helpers import table, twin

NO_DEADLINE = {"twin.deadline_s": None, "channel.uplink": "ideal"}


def test_the_surrogate_and_the_dissimilarity_are_those_of_the_formulas(tmp_path):
    changes = {"training.rounds": 3, "training.local_steps": 5, "training.xi": 0.7, "data.sizes": "random"}
    result = twin(tmp_path, NO_DEADLINE | changes, "twin-synthetic")
    dataset = load(result.scenario)
    shards = [dataset.train.take(rows) for rows in partition(dataset, result.scenario)]
    sizes = [len(shard) for shard in shards]

    def slope(shard, w):
        x = np.column_stack([shard.features(), np.ones(len(shard))])
        return x.T @ (x @ w - shard.labels) / len(shard) + 0.001 * w

    w, spreads = np.zeros((4, 5)), []
    for _ in range(3):
        own = np.array([slope(shard, w) for shard in shards])
        whole, h = np.average(own, 0, sizes), np.zeros_like(own)
        spreads.append(np.sqrt(((own - whole) ** 2).sum() / len(shards)))
        for _ in range(5):
            h -= 0.05 * (np.array([*map(slope, shards, w + h)]) - (own - 0.7 * whole))
        w += np.average(h, 0, sizes)
    np.testing.assert_allclose(running.weights(result.folder), w.ravel(), atol=1e-5)
    np.testing.assert_allclose(table(result, "rounds").dissimilarity, spreads, rtol=1e-4)


def test_the_correction_reaches_the_optimum_that_fedavg_drifts_from(tmp_path):
    changes = NO_DEADLINE | {"training.rounds": 60, "training.local_steps": 19, "training.l2": 0.02}
    corrected, plain = (
        twin(tmp_path, changes | {"training.algorithm": name}) for name in ("surrogate", "fedavg")
    )
    objective = Objective(plain.scenario)
    assert abs(objective.gap(corrected.folder)) < 1e-4 and objective.gap(plain.folder) > 0.05


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.booleans(), st.lists(st.integers(1, 6), max_size=3))
def test_the_perceptrons_loss_and_gradient_are_torchs(seed, classification, hidden):
    needs.module("torch")
    import torch

    rng = np.random.default_rng(seed)
    model, x = Mlp(4, 3, classification, hidden), rng.standard_normal((9, 4), np.float32)
    y = rng.integers(3, size=9) if classification else rng.standard_normal((9, 3), np.float32)
    weights = rng.standard_normal(model.initial(rng).size, np.float32)
    flat = torch.tensor(weights, requires_grad=True)
    scores, rest = torch.tensor(x), flat
    for layer, units in enumerate([*hidden, 3]):
        size = (scores.shape[1] + 1) * units
        matrix, rest = rest[:size].view(-1, units), rest[size:]
        scores = (scores.relu() if layer else scores) @ matrix[:-1] + matrix[-1]
    if classification:
        loss = torch.nn.functional.cross_entropy(scores, torch.tensor(y))
    else:
        loss = (scores - torch.tensor(y)).square().sum() / 18
    loss.backward()
    assert model.loss(weights, x, y) == pytest.approx(loss.item(), rel=1e-4)
    assert model.loss_and_predictions(weights, x, y)[0] == pytest.approx(loss.item(), rel=1e-4)
    np.testing.assert_allclose(model.gradient(weights, x, y), flat.grad, rtol=1e-3, atol=1e-4)


def test_a_perceptron_past_the_limit_is_refused_before_it_is_made():
    with pytest.raises(BadInput, match=r"model\.hidden"):
        Mlp(64, 10, True, [10**12, 10**12])
