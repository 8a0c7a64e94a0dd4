"""Faster convolutions, by keeping the channels of a pixel side by side in memory ("channels last")."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


class ChannelsLast(TorchFunctionMode):
    """Inside, convolutions get their images channels last, and the layers after them keep that order.

    The module and its weights stay as they are. A `view` that the order rules out is made of a copy.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.conv2d and args and args[0].ndim == 4:
            args = (_channels_last(args[0]), *args[1:])
        elif func is Tensor.view or func is Tensor.view_as:
            try:
                return func(*args, **kwargs)
            except RuntimeError:
                args = (args[0].contiguous(), *args[1:])
        return func(*args, **kwargs)


def _channels_last(images: Tensor) -> Tensor:
    rows, channels, height, width = images.shape
    if channels == 1:  # both orders are the same memory, and PyTorch goes by the strides
        return images.reshape(rows, height, width, 1).permute(0, 3, 1, 2)
    return images.contiguous(memory_format=torch.channels_last)
