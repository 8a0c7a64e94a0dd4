"""The Gaussian mechanism on a device's whole update.

The clipping is that of McMahan, Ramage, Talwar and Zhang, "Learning Differentially Private Recurrent Language
Models", 2018. There the server adds the noise; here each device does.
"""

import math

import numpy as np

from airloom_core.arrays import Float32Array
from airloom_core.randomness import normals
from airloom_core.scenario.privacy import Privacy


def privatise(update: Float32Array, privacy: Privacy, rng: np.random.Generator) -> Float32Array:
    """Clip, and add noise. An update that is not finite becomes 0, as its rejection would tell of the data."""
    assert privacy.clip
    exact = update.astype(float)
    norm = math.sqrt(exact @ exact)
    clipped = update * (privacy.clip / max(norm, privacy.clip)) if norm < math.inf else np.zeros_like(update)
    if privacy.noise_multiplier:
        clipped += normals(rng, len(update), privacy.noise_multiplier * privacy.clip)
    return clipped


def public_scale(privacy: Privacy, values: int) -> float:
    """The root mean square to expect of an update at the clipping norm, with its noise. No data goes into it."""
    assert privacy.clip
    return privacy.clip * math.sqrt(1 / values + privacy.noise_multiplier**2)
