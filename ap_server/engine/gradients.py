"""What the AP learns from a round's gradients."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from airloom_core.arrays import Float32Array, FloatArray, IntArray
from ap_server.engine.decoding import Update
from ap_server.engine.phase import Phase


@dataclass(frozen=True)
class Gradients:
    """Means at the broadcast weights, over the devices whose gradient arrived, weighted by their samples."""

    devices: IntArray
    gradient: Float32Array
    """∇F."""
    loss: float
    """F, with the L2 penalty."""
    losses: FloatArray
    """F_k of each of `devices`."""
    dissimilarity: float | None
    """√((1/K)·Σ‖∇F − ∇F_k‖²); None where only their sum is received."""
    everyone: bool
    """Whether the gradient of every device of the scenario arrived."""


def gather(received: Iterator[Update], phase: Phase, samples: IntArray, size: int) -> Gradients | None:
    """Sum gradients of `size` values up as they arrive. None if none did."""
    weighted = np.zeros(size)
    plain = np.zeros(size)
    squares = 0.0
    total = 0.0
    summed = False
    for device, values, weight in received:
        exact = values.astype(float)
        summed = summed or device < 0
        share = weight if device < 0 else float(samples[device])
        weighted += exact * share
        plain += exact
        squares += exact @ exact
        total += share
    if not (contributors := phase.contributors).size:
        return None
    gradient = weighted / total
    spread = float((squares - 2 * gradient @ plain) / len(contributors) + gradient @ gradient)
    return Gradients(
        contributors,
        gradient.astype(np.float32),
        float(np.average(phase.reports["loss"][contributors], weights=samples[contributors])),
        phase.reports["loss"][contributors],
        None if summed else float(np.sqrt(max(spread, 0.0))),
        len(contributors) == len(samples),
    )
