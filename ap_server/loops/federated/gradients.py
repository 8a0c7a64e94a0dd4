"""What the AP learns from a round's gradients."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from airloom_core.arrays import Float32Array, IntArray
from ap_server.control.aggregation.mean import Update
from ap_server.loops.federated.round import Phase


@dataclass(frozen=True)
class Gradients:
    """At the broadcast weights, over the devices that were heard, weighted by their samples."""

    gradient: Float32Array
    """∇F."""
    loss: float
    """F, with the L2 penalty."""
    dissimilarity: float | None
    """√((1/K)·Σ‖∇F − ∇F_k‖²); None over the air, where only the sum is heard."""
    everyone: bool
    """Whether every device of the scenario was heard."""


def gather(received: Iterator[Update], phase: Phase, samples: IntArray) -> Gradients | None:
    """Sum gradients up as they arrive. None if none did."""
    weighted, plain, squares, summed = np.zeros(phase.values), np.zeros(phase.values), 0.0, False
    for device, values, weight in received:
        exact, summed = values.astype(float), device < 0
        weighted += exact * (weight if summed else samples[device])
        plain += exact
        squares += exact @ exact
    if not phase.heard:
        return None
    sizes = samples[phase.heard]
    gradient = weighted / sizes.sum()
    spread = (squares - 2 * gradient @ plain) / len(sizes) + gradient @ gradient
    return Gradients(
        gradient.astype(np.float32),
        float(np.average([phase.losses[device] for device in phase.heard], weights=sizes)),
        None if summed else float(np.sqrt(max(spread, 0.0))),
        len(sizes) == len(samples),
    )
