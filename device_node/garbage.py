"""What a faulty device sends in place of its payload (`faults.garbage`)."""

import numpy as np

from airloom_core.arrays import Float32Array
from airloom_core.randomness import normals

_NOISE_OVER_SIGNAL = 100


def corrupt(values: Float32Array, kind: str, rng: np.random.Generator) -> Float32Array:
    if kind == "nan":
        return np.full_like(values, np.nan)
    if kind == "shape":
        return values[:-1]
    return normals(rng, len(values), _NOISE_OVER_SIGNAL * float(np.sqrt(np.mean(values**2))))
