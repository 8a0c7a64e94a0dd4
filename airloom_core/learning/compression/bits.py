"""Small whole numbers packed into bytes: every number's lowest bit first, then every number's next."""

import numpy as np

from airloom_core.arrays import Array


def packed_bytes(count: int, width: int) -> int:
    return (count * width + 7) // 8


def pack(numbers: Array, width: int) -> Array:
    planes = np.empty((width, len(numbers)), np.uint8)
    for bit in range(width):
        planes[bit] = (numbers >> bit) & 1
    return np.packbits(planes)


def unpack(packed: Array, count: int, width: int) -> Array:
    if packed.dtype != np.uint8 or packed.shape != (packed_bytes(count, width),):
        raise ValueError(f"these are not {count} numbers of {width} bits")
    numbers = np.zeros(count, np.min_scalar_type(2**width - 1))
    for plane in np.unpackbits(packed, count=count * width).reshape(width, count)[::-1]:
        numbers += numbers
        numbers |= plane
    return numbers
