"""How rows of features become a module's input."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from airloom_core.arrays import Float32Array
from airloom_core.errors import BadInput
from airloom_core.learning.shape import Shape

_CHANNELS = (1, 2, 3, 4)


@dataclass(frozen=True)
class Form:
    """One tensor, with `shape` for each row."""

    shape: tuple[int, ...]
    moves_channels: bool = False
    """Whether rows are stored as (height, width, channels), and `shape` is (channels, height, width)."""
    dtype: torch.dtype = torch.float32

    def __call__(self, rows: Tensor) -> Any:
        if self.moves_channels:
            rows = rows.view(-1, *self.shape[1:], self.shape[0]).permute(0, 3, 1, 2).contiguous()
        return rows.view(-1, *self.shape).to(self.dtype)

    def __str__(self) -> str:
        return (
            f"With a {str(self.dtype).removeprefix('torch.')} batch of shape {('rows', *self.shape)}".replace(
                "'", ""
            )
        )


def run(module: Any, batch: Any) -> Any:
    """A row of several parts becomes several arguments."""
    if isinstance(batch, Mapping):
        return module(**batch)
    return module(*batch) if isinstance(batch, tuple) else module(batch)


def forms(data: Shape, stated: list[int] | None, examples: Float32Array) -> list[Form]:
    """The forms in which a module may want its batch, in the order in which they are tried."""
    stored = tuple(data.image_shape or (data.features,))
    moved = (stored[2], *stored[:2]) if len(stored) == 3 else stored
    if stated is not None:
        if math.prod(stated) != data.features:
            raise BadInput(
                f"model.input_shape: {stated} holds {math.prod(stated):,} values, but a row has "
                f"{data.features:,}; give the shape of one row, without the batch"
            )
        shapes = [tuple(stated)]
    elif len(stored) == 3:
        shapes = [(data.features,), channels_first(stored), stored, moved]
    else:
        shapes = [(data.features,), (1, *stored), stored]
    dtypes = [torch.float32, *[torch.int64] * np.array_equal(examples, examples.round())]
    return [
        Form(shape, shape == moved != stored, dtype) for dtype in dtypes for shape in dict.fromkeys(shapes)
    ]


def channels_first(image_shape: tuple[int, ...]) -> tuple[int, ...]:
    """(channels, height, width) of images that are stored in this shape."""
    if len(image_shape) == 2:
        return (1, *image_shape)
    first, middle, last = image_shape
    return (last, first, middle) if last in _CHANNELS and last < first else image_shape
