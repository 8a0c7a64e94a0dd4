"""A model's loss, gradient and accuracy over many samples."""

from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Float32Array
from airloom_core.datasets.samples import Samples
from airloom_core.learning.model import Model, slabs
from airloom_core.own_code import seed_in_use
from airloom_core.user_calls import calling


class Score(NamedTuple):
    accuracy: float | None
    """The share of right answers; None for regression."""
    loss: float


def evaluate(model: Model, weights: Float32Array, samples: Samples) -> Score:
    classification = samples.labels.ndim == 1
    weights, right, loss = weights.copy(), 0, 0.0
    with calling("model.kind", model, seed_in_use()):
        for features, labels, share in slabs(samples):
            slab_loss, predictions = model.loss_and_predictions(weights, features, labels)
            loss += share * float(slab_loss)
            if classification:
                right += int(np.count_nonzero(predictions == labels))
    return Score(right / len(samples) if classification else None, loss)


def loss_and_gradient(
    model: Model, weights: Float32Array, samples: Samples, l2: float
) -> tuple[float, Float32Array]:
    """F(w) and ∇F(w) over all the samples, with the penalty l2·‖w‖²/2 on all but the model's buffers."""
    loss, gradient = model.shard_loss_and_gradient(weights.copy(), samples)
    penalised = weights.copy()
    penalised[len(weights) - model.buffers :] = 0
    return loss + l2 / 2 * float(np.square(penalised, dtype=float).sum()), gradient + l2 * penalised


def sample_losses(model: Model, weights: Float32Array, samples: Samples) -> tuple[float, float]:
    """The mean and the root mean square of the samples' losses, without the L2 penalty."""
    weights = weights.copy()
    losses = np.concatenate(
        [model.row_losses(weights, features, labels) for features, labels, _ in slabs(samples)]
    )
    return float(losses.mean()), float(np.sqrt(losses @ losses / len(losses)))
