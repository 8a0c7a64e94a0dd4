"""A model that claims to be costly, so that its work is spread, and metrics of a user's own."""

import os
from pathlib import Path

import numpy as np

import airloom
from airloom_core.learning.linear import Logistic


class Costly(Logistic):
    """Its loss draws random numbers. It leaves a line in `log` for each device that it trains and each slab."""

    def __init__(self, features, outputs, log):
        super().__init__(features, outputs)
        self.log = log

    def multiply_adds(self):
        return 1e7

    def note(self, what):
        with Path(self.log).open("a") as file:
            file.write(f"{what} {os.getpid()}\n")

    def train(self, weights, shard, work):
        self.note("train")
        return super().train(weights, shard, work)

    def loss_and_predictions(self, weights, features, labels):
        self.note("evaluate")
        loss, predictions = super().loss_and_predictions(weights, features, labels)
        return loss + np.random.random() / 1000, predictions  # noqa: NPY002


class RemembersLater(airloom.FedAvg):
    """Odd devices begin to remember once the weights are no longer zero."""

    def train(self, local):
        if local.device % 2 and local.weights.any():
            local.state["turns"] = local.state.get("turns", np.zeros(1)) + 1
        return super().train(local) * (1 + local.state.get("turns", 0) / 100)


def errors(labels, predictions):
    return (labels != predictions).sum()


def confidence(labels, probabilities):
    return probabilities[np.arange(len(labels)), labels].mean()


def for_each_row(labels, predictions):
    return labels == predictions


def loss(labels, predictions):
    return 0


class Unscored(Logistic):
    class_scores = airloom.Model.class_scores
