"""Arrays to and from `Tensor` messages."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from airloom_core.arrays import Array
from airloom_core.wire import airloom_pb2 as pb

_DTYPES = {code: np.dtype(name.lower()).newbyteorder("<") for name, code in pb.Tensor.Type.items() if code}
_CODES: dict[np.dtype[Any], Any] = {dtype: code for code, dtype in _DTYPES.items()}


class Malformed(Exception):
    """Bytes that break the wire contract."""


def write_tensor(tensor: pb.Tensor, array: Array) -> None:
    """Fill `tensor` in place, which spares the copy that passing a finished message makes."""
    if array.dtype not in _CODES:
        raise TypeError(f"an array of {array.dtype} cannot be sent; use a boolean, integer or float type")
    tensor.type = _CODES[array.dtype]
    tensor.shape.extend(array.shape)
    tensor.data = array.tobytes()


def read_tensor(tensor: pb.Tensor) -> Array:
    """The tensor as a read-only array."""
    dtype = _DTYPES.get(tensor.type)
    shape = tuple(tensor.shape)
    data = tensor.data
    if dtype is None or len(shape) > 32 or math.prod(shape) * dtype.itemsize != len(data):
        raise Malformed("a tensor's type, shape and bytes do not agree")
    try:
        return np.frombuffer(data, dtype).reshape(shape)
    except ValueError as error:  # an empty array with a vast axis
        raise Malformed(str(error)) from None


def write_arrays(tensors: Mapping[str, pb.Tensor], arrays: Mapping[str, Array]) -> None:
    for name, array in arrays.items():
        write_tensor(tensors[name], np.asarray(array))


def read_arrays(tensors: Mapping[str, pb.Tensor]) -> dict[str, Array]:
    return {name: read_tensor(tensors[name]) for name in sorted(tensors)}
