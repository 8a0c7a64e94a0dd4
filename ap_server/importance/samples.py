"""Criterion 1: how good a copy of a sample must be. A policy takes `Received` and returns the SNR it needs."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Protocol

from airloom_core.arrays import Float32Array


class Classifier(Protocol):
    """The AP's current model."""

    def predict(self, values: Float32Array) -> int: ...

    def distance(self, values: Float32Array, label: int) -> float:
        """To the nearest boundary of that class; 0 while one of its classifiers is untrained."""


@dataclass(frozen=True)
class Received:
    """A sample after one or more copies. It is sent again while `snr` is below what the policy returns."""

    values: Float32Array
    label: int
    snr: float
    """Linear, of the copies combined."""
    copies: int
    important: bool
    """Whether the model misclassified the first copy."""
    model: Classifier


def from_db(decibels: float) -> float:
    return float(10 ** (decibels / 10))


def equal(sample: Received, threshold_db: float) -> float:
    """One threshold for all (Benchmark 2)."""
    return from_db(threshold_db)


def importance(sample: Received, high_db: float, low_db: float, judge_again: bool) -> float:
    """The higher threshold for a misclassified sample (eq. 1)."""
    important = sample.important
    if judge_again and sample.copies > 1:
        important = sample.model.predict(sample.values) != sample.label
    return from_db(high_db if important else low_db)


def uncertainty(sample: Received, alignment: float, cap_db: float) -> float:
    """The SNR at which noise leaves the sample on its side of the boundary with probability p_c (Benchmark 1)."""
    distance = sample.model.distance(sample.values, sample.model.predict(sample.values))
    cap = from_db(cap_db)
    return min((NormalDist().inv_cdf(alignment) / distance) ** 2, cap) if distance else cap
