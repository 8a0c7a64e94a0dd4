"""The algorithms as their papers write them, in float64 and in one process. Only the data comes from Airloom."""

import numpy as np
from scipy.special import softmax
from scipy.stats import trim_mean

from airloom_core.datasets.loading import load
from airloom_core.datasets.partition import partition
from tests.running import rows


def shards(scenario):
    dataset = load(scenario)
    return [(dataset.train.features(own), dataset.train.labels[own]) for own in partition(dataset, scenario)]


def heard(result):
    """The devices that delivered, round by round."""
    sent = [row for row in rows(result.folder, "transmissions") if row["status"] == "delivered"]
    return [[int(row["device"]) for row in sent if int(row["round"]) == n + 1] for n in range(result.rounds)]


def gradient(w, x, y):
    x = np.column_stack([x, np.ones(len(x))])
    return (x.T @ (softmax(x @ w.reshape(-1, 10), axis=1) - np.eye(10)[y]) / len(y)).ravel()


def train(scenario, data, rounds):
    """Full-batch logistic regression. SCAFFOLD's devices send two vectors, as in the paper."""
    t, name = scenario.training, scenario.training.algorithm
    sizes = np.array([len(y) for _, y in data])
    w, m, c = np.zeros((3, 650))
    v, own, left_out = np.full(650, t.adaptivity**2), np.zeros((len(data), 650)), np.zeros((len(data), 650))
    for devices in filter(None, rounds):
        changes, control_changes = [], []
        for k in devices:
            y = w.copy()
            for _ in range(t.local_steps):
                g = gradient(y, *data[k]) + t.l2 * y
                g += t.mu * (y - w) if name == "fedprox" else c - own[k] if name == "scaffold" else 0
                y -= t.learning_rate * g
            new = own[k] - c + (w - y) / (t.local_steps * t.learning_rate)
            control_changes.append(new - own[k])
            own[k], sent = new, y - w
            if scenario.compression.method == "top_k":
                left_out[k] += sent
                largest = np.argsort(-np.abs(left_out[k]))[: round(650 * scenario.compression.keep)]
                sent = np.zeros(650)
                sent[largest], left_out[k, largest] = left_out[k, largest], 0
            changes.append(sent)
        delta = {
            "mean": np.average(changes, axis=0, weights=sizes[devices]),
            "median": np.median(changes, axis=0),
            "trimmed_mean": trim_mean(changes, scenario.aggregation.trim),
        }[scenario.aggregation.rule]
        c = c + sizes[devices] @ control_changes / sizes.sum()
        if t.forgetting:
            c, own = c * (1 - t.forgetting), own * (1 - t.forgetting)
        if name == "fedavgm":
            delta = m = t.momentum * m + delta
        elif name == "fedadam":
            m = t.momentum * m + (1 - t.momentum) * delta
            v = t.beta2 * v + (1 - t.beta2) * delta**2
            delta = m / (np.sqrt(v) + t.adaptivity)
        w = w + (t.server_learning_rate or (0.01 if name == "fedadam" else 1)) * delta
    return w
