"""A model's loss, gradient and accuracy over many samples."""

from typing import NamedTuple

import numpy as np

from airloom_core.arrays import Float32Array
from airloom_core.datasets.samples import Samples
from airloom_core.learning.evaluation import answer, slabs_of
from airloom_core.learning.model import Model, slabs


class Score(NamedTuple):
    accuracy: float | None
    """The share of right answers; None for regression."""
    loss: float


def evaluate(model: Model, weights: Float32Array, samples: Samples) -> Score:
    answers = answer(model, weights, samples, slabs_of(samples))
    return Score(answers.accuracy(samples.labels), answers.loss())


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
