"""One of each kind of users' code. With `fail`, each raises."""

import numpy as np

import airloom


def maybe_fail(fail):
    if fail:
        raise ZeroDivisionError("my own mistake")


class ClassMeans(airloom.Model):
    """Nearest centroid: one step of size 1 moves each class's centre to the device's mean of it."""

    def __init__(self, features, outputs, start=0.0, fail=False):
        self.shape, self.start, self.fail = (outputs, features), start, fail

    def initial(self, rng):
        return np.full(self.shape, self.start, np.float32).ravel()

    def predict(self, weights, features):
        return np.square(features[:, None] - weights.reshape(self.shape)).sum(axis=2).argmin(axis=1)

    def loss(self, weights, features, labels):
        return np.square(features - weights.reshape(self.shape)[labels]).sum(axis=1).mean() / 2

    def gradient(self, weights, features, labels):
        maybe_fail(self.fail)
        gradient = np.zeros(self.shape, np.float32)
        for label in np.unique(labels):
            gradient[label] = weights.reshape(self.shape)[label] - features[labels == label].mean(axis=0)
        return gradient.ravel()


class Upright(ClassMeans):
    def predict(self, weights, features):
        return super().predict(weights, features)[:, None]


def all_to(blocks, device=0, fail=False):
    maybe_fail(fail)
    return airloom.Allocation(np.full(blocks.count, device), blocks.samples)


def fixed_snr(sample, linear=0.0, fail=False):
    maybe_fail(fail)
    return linear


class Counting:
    def __init__(self, stride=1, fail=False):
        self.stride, self.fail, self.next = stride, fail, 0

    def __call__(self, candidates):
        maybe_fail(self.fail)
        self.next += self.stride
        return [self.next]


def heads(updates, value=1.0, fail=False):
    maybe_fail(fail)
    return sum(np.full_like(update.values, value) for update in updates)


class Signs(airloom.Compressor):
    def __init__(self, step=1.0, fail=False):
        self.step, self.fail = step, fail

    def compress(self, update, rng):
        maybe_fail(self.fail)
        return [np.packbits(update > 0)]

    def expand(self, arrays, size):
        return np.where(np.unpackbits(arrays[0], count=size), self.step, -self.step)


class Tally(airloom.FedAvg):
    """A device adds how often it has trained, times what the AP broadcasts."""

    def __init__(self, unit=1.0, fail=False):
        self.unit, self.fail = unit, fail

    def broadcast(self):
        return {"unit": np.array(self.unit)}

    def train(self, local):
        maybe_fail(self.fail)
        local.state["rounds"] = local.state.get("rounds", 0) + np.ones(1)
        return local.weights + local.state["rounds"] * local.extras["unit"]


def flat_loss(paths, decibels=100.0, fail=False):
    maybe_fail(fail and len(paths.distance_m) > 1)
    return np.full(len(paths.distance_m), decibels)


def steady(situation, steps=10, fail=False):
    maybe_fail(fail)
    return situation.cheapest(steps, rounds_left=40)


def with_defaults(candidates, per_round=7):
    return candidates.devices[:per_round]


def without_defaults(candidates, per_round, first):
    return candidates.devices[first : first + per_round]


class NotCallable:
    pass


class Fussy:
    def __init__(self):
        maybe_fail(True)
