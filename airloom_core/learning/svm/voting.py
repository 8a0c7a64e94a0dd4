"""One-vs-one decisions from a weight matrix.

Weights are (pairs, features + 1), bias last, with pairs in the order (0,1), (0,2), ... A positive score
votes for the pair's first class, any other for its second. A pair that has seen one class has w = 0 and
a bias of ±1; one that has seen neither is all zero and casts no vote.
"""

import numpy as np

from airloom_core.arrays import Float32Array, IntArray


class OneVsOne:
    """Row k of `pairs_of` lists class k's classifiers, and `signs` is +1 where k is their first class."""

    def __init__(self, classes: int) -> None:
        self.classes = classes
        self.first, self.second = np.triu_indices(classes, 1)
        self.pairs = len(self.first)
        self.pairs_of = np.array(
            [np.flatnonzero((self.first == k) | (self.second == k)) for k in range(classes)]
        )
        self.signs = np.where(self.first[self.pairs_of] == np.arange(classes)[:, None], 1, -1).astype(
            np.float32
        )
        # Every second class starts with the pair's vote, and a win moves it to the first.
        self._moves = np.zeros((self.pairs, classes), np.float32)
        self._moves[np.arange(self.pairs), self.first] = 1
        self._moves[np.arange(self.pairs), self.second] = -1

    def scores(self, weights: Float32Array, features: Float32Array) -> Float32Array:
        """w·x + b, as (rows, pairs)."""
        scores: Float32Array = features @ weights[:, :-1].T
        scores += weights[:, -1]
        return scores

    def predict(self, weights: Float32Array, features: Float32Array) -> IntArray:
        """The class with the most votes; the lowest such class on a tie, as in libsvm."""
        voters = self.second if weights[:, -1].all() else self.second[weights.any(axis=1)]
        votes = (self.scores(weights, features) > 0).astype(np.float32) @ self._moves
        votes += np.bincount(voters, minlength=self.classes)
        winners: IntArray = votes.argmax(axis=1)
        return winners

    def signed_scores(self, weights: Float32Array, features: Float32Array, label: int) -> Float32Array:
        """The scores of `label`'s classifiers, positive in its favour, as (rows, classes − 1)."""
        scores = self.scores(weights[self.pairs_of[label]], features)
        scores *= self.signs[label]
        return scores

    def distance(self, weights: Float32Array, features: Float32Array, label: int) -> float:
        """One sample's least |w·x + b|/‖w‖ over `label`'s classifiers; 0 while one is untrained."""
        own = weights[self.pairs_of[label]]
        squared_norms = np.vecdot(own[:, :-1], own[:, :-1])
        if not squared_norms.all():
            return 0.0
        return float((np.abs(self.scores(own, features)) / np.sqrt(squared_norms)).min(initial=np.inf))
