"""Every random draw, as a pure function of (seed, purpose, device, round, block).

No draw depends on an earlier one, so results do not depend on which process draws, or when.
"""

import struct
from enum import IntEnum
from hashlib import blake2b

import numpy as np
from numpy.random.bit_generator import ISeedSequence
from numpy.typing import ArrayLike

from airloom_core.arrays import Array, Float32Array, FloatArray


class Purpose(IntEnum):
    """What a draw is for. The numbers are part of every result: add new ones, never renumber."""

    DATA = 1
    SPLIT = 2
    PARTITION = 3
    SIZES = 4
    INITIAL_MODEL = 5
    TRAINING = 6
    COMPRESSION = 7
    SCHEDULING = 8
    ALLOCATION = 9
    FADING = 10
    ESTIMATE = 11
    DOPPLER = 12
    NOISE = 13
    BACKHAUL_NOISE = 14
    PACKETS = 15
    JITTER = 16
    MOBILITY = 17
    SHADOWING = 18
    LINE_OF_SIGHT = 19
    DROPOUT = 20
    STRAGGLER = 21
    OUTAGE = 22
    GARBAGE = 23
    HARDWARE = 40
    PLACES = 41
    AVAILABILITY = 42
    CONTROL = 43
    DOWNLINK_FADING = 44
    DOWNLINK_NOISE = 45
    BACKHAUL_SIGHT = 46
    HELD_OUT = 60
    METRIC_TRIAL = 61
    TRANSCEIVER = 65
    SUBCHANNELS = 66
    BEARING = 67
    LINK = 68
    PRIVACY = 69
    INTERFERENCE = 75
    BLOCK_LOTS = 76
    SAMPLE_STEPS = 77


class _Key(ISeedSequence):
    """Seeds a bit generator from a hash, several times faster than numpy's `SeedSequence`."""

    def __init__(self, *key: int) -> None:
        self._digest = blake2b(struct.pack("<5q", *key)).digest()

    def generate_state(self, n_words: int, dtype: object = np.uint32) -> Array:
        return np.frombuffer(self._digest, dtype, n_words)  # type: ignore[call-overload,no-any-return]


def generator(
    seed: int, purpose: Purpose, device: int = 0, round: int = 0, block: int = 0
) -> np.random.Generator:
    """A generator for many draws under one key."""
    return np.random.Generator(np.random.SFC64(_Key(seed, purpose, device, round, block)))  # type: ignore[arg-type]


_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MULTIPLIERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def _mix(z: Array) -> Array:
    """The SplitMix64 finaliser (Steele, Lea and Flood, 2014)."""
    z = (z ^ (z >> 30)) * _MULTIPLIERS[0]
    z = (z ^ (z >> 27)) * _MULTIPLIERS[1]
    return z ^ (z >> 31)  # type: ignore[no-any-return]


def uniform(
    seed: int, purpose: Purpose, device: ArrayLike = 0, round: int = 0, block: ArrayLike = 0, draw: int = 0
) -> FloatArray:
    """One draw from (0, 1) for each of many keys; `device` and `block` broadcast, to at least one axis."""
    key = _Key(seed, purpose, draw, round, 0).generate_state(1, np.uint64)
    counter = (np.array(device, np.uint64, ndmin=1) << 40) + np.array(block, np.uint64, ndmin=1)
    return ((_mix(counter * _GOLDEN + key) >> 12) + 0.5) * 2.0**-52


def complex_normal(
    seed: int, purpose: Purpose, device: ArrayLike = 0, round: int = 0, block: ArrayLike = 0, draw: int = 0
) -> Array:
    """One draw from CN(0, 1) for each key: half the variance per real dimension."""
    power = -np.log(uniform(seed, purpose, device, round, block, 2 * draw))
    turn = uniform(seed, purpose, device, round, block, 2 * draw + 1)
    return np.sqrt(power) * np.exp(2j * np.pi * turn)  # type: ignore[no-any-return]


def normals(rng: np.random.Generator, count: int, deviation: float) -> Float32Array:
    """`count` draws from N(0, deviation²) by Box and Muller's method, which vectorises; numpy's does not."""
    half = (count + 1) // 2
    bits = rng.bit_generator.random_raw(half).view(np.int32)
    values = bits.astype(np.float32)
    radius, angle = values[:half], values[half:]
    np.abs(radius, out=radius)
    radius += 0.5
    radius *= 2.0**-31
    np.log(radius, out=radius)
    radius *= -2.0
    np.sqrt(radius, out=radius)
    radius *= deviation
    angle *= np.pi * 2.0**-31
    sine = np.sin(angle)
    np.cos(angle, out=angle)
    angle *= radius
    radius *= sine
    return values[:count]
