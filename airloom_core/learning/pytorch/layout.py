"""Faster convolutions, by keeping the channels of a pixel side by side in memory ("channels last")."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


class ChannelsLast(TorchFunctionMode):
    """Inside, convolutions get their images channels last, and the layers after them keep that order.

    The module and its weights stay as they are. A `view` that the order rules out is made of a copy.
    """

    def __init__(self) -> None:
        super().__init__()
        self._refused_views: set[Hashable] = set()
        """They are remembered, as PyTorch takes longer to refuse a view than to copy a small tensor."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.conv2d and args and args[0].ndim == 4:
            return func(_channels_last(args[0]), *args[1:], **kwargs)
        if func is nn.functional.max_pool2d and _halves_without_gradient(*args, **kwargs):
            return _halved(args[0])
        if (func is Tensor.view or func is Tensor.view_as) and not args[0].is_contiguous():
            wanted = [getattr(value, "shape", value) for value in (*args, *kwargs.values())]
            view = args[0].stride(), str(wanted)
            if view not in self._refused_views:
                try:
                    return func(*args, **kwargs)
                except RuntimeError:
                    self._refused_views.add(view)
            args = (args[0].contiguous(), *args[1:])
        return func(*args, **kwargs)


def _channels_last(images: Tensor) -> Tensor:
    rows, channels, height, width = images.shape
    if channels == 1:  # both orders are the same memory, and PyTorch goes by the strides
        return images.reshape(rows, height, width, 1).permute(0, 3, 1, 2)
    return images.contiguous(memory_format=torch.channels_last)


def _halves_without_gradient(
    images: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1, **_: Any
) -> bool:
    """Whether these arguments of `max_pool2d` ask for plain 2×2 windows that fill the images."""
    return (
        not images.requires_grad
        and kernel_size in (2, (2, 2))
        and stride in (None, 2, (2, 2))
        and (padding, dilation) == (0, 1)
        and images.ndim == 4
        and images.shape[2] % 2 == images.shape[3] % 2 == 0
    )


def _halved(images: Tensor) -> Tensor:
    """The values of `max_pool2d`, which is slower, as it also finds the place of each maximum."""
    lines = torch.maximum(images[:, :, 0::2], images[:, :, 1::2])
    return torch.maximum(lines[..., 0::2], lines[..., 1::2])
