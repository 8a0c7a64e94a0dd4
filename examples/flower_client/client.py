"""A Flower client that knows nothing of Airloom: softmax regression on its own part of the digits."""

import numpy as np
from flwr.client import NumPyClient
from flwr.common import Context
from scipy.special import log_softmax, softmax
from sklearn.datasets import load_digits

IMAGES, LABELS = load_digits(return_X_y=True)


class DigitsClient(NumPyClient):
    def __init__(self, x, y):
        cut = len(y) * 4 // 5
        self.train, self.test = (x[:cut], y[:cut]), (x[cut:], y[cut:])

    def get_parameters(self, config):
        return [np.zeros((64, 10)), np.zeros(10)]

    def fit(self, parameters, config):
        (matrix, bias), (x, y) = parameters, self.train
        for _ in range(config["epochs"]):
            slope = (softmax(x @ matrix + bias, axis=1) - np.eye(10)[y]) / len(y)
            matrix, bias = matrix - x.T @ slope, bias - slope.sum(axis=0)
        return [matrix, bias], len(y), {}

    def evaluate(self, parameters, config):
        (matrix, bias), (x, y) = parameters, self.test
        scores = log_softmax(x @ matrix + bias, axis=1)
        loss = -scores[np.arange(len(y)), y].mean()
        return float(loss), len(y), {"accuracy": float(np.mean(scores.argmax(axis=1) == y))}


def client_fn(context: Context):
    rows = slice(context.node_config["partition-id"], None, context.node_config["num-partitions"])
    return DigitsClient(IMAGES[rows] / 16, LABELS[rows]).to_client()
