"""Full-batch logistic regression in float64, written apart from Airloom's, for runs to be compared with."""

import numpy as np

from airloom_core.datasets.loading import load
from airloom_core.datasets.partition import partition

PLAIN = {
    "training.batch_size": 0,
    "training.local_steps": 3,
    "data.partition": "dirichlet",
    "data.sizes": "random",
}


def shards_of(scenario):
    dataset = load(scenario)
    rows = partition(dataset, scenario)
    return [
        (np.column_stack([dataset.train.features(own), np.ones(len(own))]), dataset.train.labels[own])
        for own in rows
    ]


def trained(weights, shard, steps=3, rate=0.1):
    (x, y), weights = shard, weights.reshape(65, 10)
    for _ in range(steps):
        odds = np.exp(x @ weights)
        weights = weights - rate * x.T @ (odds / odds.sum(axis=1, keepdims=True) - np.eye(10)[y]) / len(y)
    return weights.ravel()


def assert_same(result, weights):
    assert np.abs(result.model.weights - weights).max() < 2e-6 * np.abs(weights).max()
