"""The SVM as a model for federated rounds: local training is the exact fit of a device's shard."""

import numpy as np

from airloom_core.arrays import Array, Float32Array, IntArray
from airloom_core.datasets.samples import Samples
from airloom_core.learning.model import LocalWork, Model
from airloom_core.learning.svm.voting import OneVsOne
from airloom_core.needs import Feature, declares


@declares(removes=[Feature.GRADIENT_STEPS])
class Svm(Model):
    """One-vs-one linear hinge classifiers with an unregularised bias; `OneVsOne`'s weights, flattened."""

    scores_are_logits = False

    def __init__(self, features: int, outputs: int, c: float = 1.0) -> None:
        self.c = c
        self.voting = OneVsOne(outputs)
        self.shape = (self.voting.pairs, features + 1)

    def initial(self, rng: np.random.Generator) -> Float32Array:
        return np.zeros(self.shape, np.float32).ravel()

    def multiply_adds(self) -> float:
        """A sample meets only the classifiers of its own class."""
        return 2 * (self.voting.classes - 1) * self.shape[1]

    def samples_processed(self, held: IntArray | int, steps: int, batch_size: int) -> IntArray:
        """An exact fit takes no steps, and counts as one pass over the shard."""
        return np.asarray(held)

    def predict(self, weights: Float32Array, features: Float32Array) -> Array:
        return self.voting.predict(weights.reshape(self.shape), features)

    def class_scores(self, weights: Float32Array, features: Float32Array) -> Array:
        """The mean of w·x + b over each class's classifiers, signed in its favour."""
        scores = self.voting.scores(weights.reshape(self.shape), features)
        return np.asarray((scores[:, self.voting.pairs_of] * self.voting.signs).mean(axis=2))

    def loss(self, weights: Float32Array, features: Float32Array, labels: Array) -> float:
        """The mean hinge loss over the rows and their labels' classifiers."""
        total = 0.0
        for label in np.unique(labels):
            scores = self.voting.signed_scores(weights.reshape(self.shape), features[labels == label], label)
            total += float(np.maximum(1 - scores, 0).sum(dtype=np.float64))
        return total / max(len(labels) * (self.voting.classes - 1), 1)

    def train(self, weights: Float32Array, shard: Samples, work: LocalWork) -> Float32Array:
        """The optimum is unique, so neither the start nor the steps matter."""
        return self.fit(shard)

    def fit(self, shard: Samples) -> Float32Array:
        """The flat weights of the exact SVM of `shard`."""
        from airloom_core.learning.svm.pair import Pair, checked_norms

        # Sorted by class, a pair's samples are two runs of memory.
        order = np.argsort(shard.labels, kind="stable")
        data = np.ascontiguousarray(shard.features(order))
        labels = shard.labels[order]
        norms = checked_norms(data, self.c)
        members = [np.flatnonzero(labels == label) for label in range(self.voting.classes)]
        weights = np.zeros(self.shape, np.float32)
        for index, (first, second) in enumerate(zip(self.voting.first, self.voting.second, strict=True)):
            rows = np.concatenate([members[first], members[second]])
            if len(rows):
                pair = Pair(data.shape[1])
                pair.fit(data, rows, np.where(labels[rows] == first, 1.0, -1.0) * self.c, norms[rows])
                weights[index] = pair.weights
        return weights.ravel()
