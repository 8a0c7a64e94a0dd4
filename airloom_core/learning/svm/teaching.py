"""Which of a device's samples would move the broadcast SVM the way that all its data asks for.

A sample x inside a classifier's margin pulls the weights along x. The device knows where a pull is wanted: from the
second class's doubtful samples towards the first's, which is down the gradient of a logistic loss on its own data.
"""

import numpy as np

from airloom_core.arrays import Float32Array
from airloom_core.datasets.samples import Samples
from airloom_core.learning.svm.voting import OneVsOne

_TEMPERATURE = 0.3
"""The temperature of the logistic loss, in margins. It was chosen on MNIST's validation split."""


class Teacher:
    """One device's view of one broadcast model."""

    def __init__(self, voting: OneVsOne, weights: Float32Array, shard: Samples) -> None:
        self._voting = voting
        normals = weights[:, :-1]
        self._centres: dict[int, Float32Array] = {}
        wanted = np.zeros_like(normals)
        mass = np.zeros(voting.pairs, np.float32)
        sides = np.zeros(voting.pairs)
        for label in np.unique(shard.labels).tolist():
            features = shard.features(np.flatnonzero(shard.labels == label))
            pairs = voting.pairs_of[label]
            scores = voting.signed_scores(weights, features, label)
            doubt = 1 / (1 + np.exp(np.clip(scores / _TEMPERATURE, -30, 30)))
            self._centres[label] = (doubt / doubt.sum(axis=0)).T @ features
            wanted[pairs] += voting.signs[label][:, None] * self._centres[label]
            mass[pairs] += doubt.sum(axis=0)
            sides[pairs] += 1
        # Lengthening the weights moves no boundary, and a pair needs both its classes to be judged.
        along = np.vecdot(wanted, normals) / np.maximum(np.vecdot(normals, normals), 1e-30)
        self._wanted = (wanted - along[:, None] * normals) * (mass * (sides == 2))[:, None]

    def usefulness(
        self, features: Float32Array, scores: Float32Array, label: int, margin: float
    ) -> Float32Array:
        """For each row of class `label`: its pull on that class's classifiers, along the directions wanted.

        A row pulls on the classifiers for which its signed `scores` are below `margin`.
        """
        voting = self._voting
        wanted = voting.signs[label][:, None] * self._wanted[voting.pairs_of[label]]
        alignment = features @ wanted.T - np.vecdot(self._centres[label], wanted)
        pull = np.clip(margin - scores, 0, 1)
        useful: Float32Array = np.vecdot(pull, alignment)
        return useful
