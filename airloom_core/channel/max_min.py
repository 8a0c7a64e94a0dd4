"""The combiner of a receiver with several antennas that must hear many senders at once.

The problem is that of Yang, Jiang, Shi and Ding, "Federated Learning via Over-the-Air Computation", 2020. It is not
convex. The paper solves a series of semidefinite programs; this is a local ascent from many starts, which is faster.
"""

import numpy as np

from airloom_core.arrays import Array

_STARTS = 32
_STEPS = np.geomspace(0.4, 0.001, 80)
"""The angle by which each step turns the combiner."""
_TINY = 1e-300


def max_min_combiner(channels: Array, rng: np.random.Generator) -> Array:
    """A unit vector m that makes `min |mᴴh|²` large, over the rows h of `channels`."""
    senders, antennas = channels.shape
    if antennas == 1 or not senders:
        return np.eye(1, antennas, dtype=complex).ravel()
    norms = np.linalg.norm(channels, axis=1, keepdims=True)
    if senders == 1:
        return np.asarray(channels[0] / norms[0])
    channels, norms = channels / norms.min(), norms / norms.min()
    conjugates = channels.conj().T
    # Each row is a start: a mix of the channels with random phases, in which the weak ones count most.
    combiners = np.exp(2j * np.pi * rng.random((_STARTS, senders))) @ (channels / norms**2)
    combiners = _unit(combiners)
    for step in _STEPS:
        gains = combiners @ conjugates
        power = gains.real**2 + gains.imag**2 + _TINY
        # The slope of a soft minimum of ln|mᴴh|², which hardens as the steps shrink.
        weights = (power.min(axis=1, keepdims=True) / power) ** (0.3 / step)
        slope = (gains * (weights / power)) @ channels / weights.sum(axis=1, keepdims=True) - combiners
        combiners = _unit(combiners + step * _unit(slope))
    return np.asarray(combiners[np.abs(combiners @ conjugates).min(axis=1).argmax()])


def _unit(rows: Array) -> Array:
    parts = rows.view(float)
    return np.asarray(rows / np.sqrt(np.einsum("ij,ij->i", parts, parts) + _TINY)[:, None])
