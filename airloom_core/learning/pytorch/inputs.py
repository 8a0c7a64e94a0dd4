"""How rows of features become a module's input."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from airloom_core.arrays import Float32Array
from airloom_core.datasets.parts import Part, Parts
from airloom_core.errors import BadInput
from airloom_core.learning.shape import Shape

_CHANNELS = (1, 2, 3, 4)

Form = Callable[[Tensor], Any]
"""From (rows, features) to what `run` takes. Its text describes it in an error."""


@dataclass(frozen=True)
class OneTensor:
    shape: tuple[int, ...]
    """The shape of one row."""
    dtype: str = "float32"
    moves_channels: bool = False
    """Whether rows are stored as (height, width, channels), and `shape` is (channels, height, width)."""

    def __call__(self, rows: Tensor) -> Tensor:
        if self.moves_channels:
            rows = rows.view(-1, *self.shape[1:], self.shape[0]).permute(0, 3, 1, 2).contiguous()
        if self.dtype == "complex64":
            rows = torch.view_as_complex(rows.reshape(-1, 2).clone())
        return rows.reshape(-1, *self.shape).to(getattr(torch, self.dtype))

    def __str__(self) -> str:
        return f"With {self.dtype} values in shape ({', '.join(map(str, ['rows', *self.shape]))})"


@dataclass(frozen=True)
class SeveralTensors:
    parts: Parts
    passed: Literal["by name", "in order", "as one mapping"]
    left_out: frozenset[str] = frozenset()

    def __call__(self, rows: Tensor) -> Any:
        named = {
            name: part for name, part in tensors_of(self.parts, rows).items() if name not in self.left_out
        }
        if self.passed == "in order":
            return tuple(named.values())
        return named if self.passed == "by name" else (named,)

    def __str__(self) -> str:
        return f"With {', '.join(map(str, self.parts.inputs))}, passed {self.passed}"


def tensors_of(parts: Parts, rows: Tensor) -> dict[str, Tensor]:
    columns = torch.split(rows, [part.width for part in parts.inputs], dim=1)
    return {
        part.name or str(place): OneTensor(part.shape, part.dtype)(values.contiguous())
        for place, (part, values) in enumerate(zip(parts.inputs, columns, strict=True))
    }


def run(module: Any, batch: Any) -> Any:
    """A mapping or a tuple holds several arguments."""
    if isinstance(batch, Mapping):
        return module(**batch)
    return module(*batch) if isinstance(batch, tuple) else module(batch)


def forms(module: nn.Module, data: Shape, stated: list[int] | None, examples: Float32Array) -> list[Form]:
    """The forms in which a module may want its batch, in the order in which they are tried."""
    if data.parts:
        return _forms_of_parts(module, data.parts, stated)
    stored = tuple(data.image_shape or (data.features,))
    moved = (stored[2], *stored[:2]) if len(stored) == 3 else stored
    if stated is not None:
        shapes = [_checked(stated, data.features)]
    elif len(stored) == 3:
        shapes = [(data.features,), channels_first(stored), stored, moved]
    else:
        shapes = [(data.features,), (1, *stored), stored, (1, data.features)]
    dtypes = ["float32", *["int64"] * np.array_equal(examples, examples.round())]
    return [
        OneTensor(shape, dtype, shape == moved != stored)
        for dtype in dtypes
        for shape in dict.fromkeys(shapes)
    ]


def channels_first(image_shape: tuple[int, ...]) -> tuple[int, ...]:
    """(channels, height, width) of images that are stored in this shape."""
    if len(image_shape) == 2:
        return (1, *image_shape)
    first, middle, last = image_shape
    return (last, first, middle) if last in _CHANNELS and last < first else image_shape


def _forms_of_parts(module: nn.Module, parts: Parts, stated: list[int] | None) -> list[Form]:
    """The rows of a user's data set keep their shapes and types."""
    alone: list[Form] = []
    if len(parts.inputs) == 1:
        alone = [_one_part(parts.inputs[0], stated)]
    elif stated is not None:
        raise BadInput("model.input_shape: the rows of data.source have several parts; shape them there")
    if stated is not None or not parts.are_named:
        return alone or [SeveralTensors(parts, "in order")]
    names = {part.name for part in parts.inputs}
    taken = {} if isinstance(module, torch.jit.ScriptModule) else inspect.signature(module.forward).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
    left_out = frozenset() if takes_any or not names & taken.keys() else frozenset(names - taken.keys())
    return [SeveralTensors(parts, "by name", left_out), *alone, SeveralTensors(parts, "as one mapping")]


def _one_part(part: Part, stated: list[int] | None) -> OneTensor:
    if stated is None:
        return OneTensor(part.shape, part.dtype)
    shape = _checked(stated, math.prod(part.shape))
    is_moved = len(part.shape) == 3 and shape == (part.shape[2], *part.shape[:2]) != part.shape
    return OneTensor(shape, part.dtype, is_moved)


def _checked(stated: list[int], values: int) -> tuple[int, ...]:
    if math.prod(stated) != values:
        raise BadInput(
            f"model.input_shape: {stated} holds {math.prod(stated):,} values, but a row has {values:,}; "
            "give the shape of one row, without the batch"
        )
    return tuple(stated)
