"""Counting a PyTorch module's operations, with PyTorch's own counter."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode


def multiply_adds(forward: Callable[[], Tensor], parameters: Sequence[Tensor]) -> float:
    """The multiply-adds of the matrix products and convolutions in `forward`, and in its gradient."""
    aten = torch.ops.aten
    formulas = {aten.mv: _vector_product, aten.convolution_backward: _convolution_gradient}
    counter = FlopCounterMode(display=False, custom_mapping=formulas)
    # The counter cannot see into the fused kernels of recurrent and attention layers.
    mkldnn: Any = torch.backends.mkldnn
    fused = mkldnn.enabled
    mkldnn.enabled = False
    try:
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), counter:
            torch.autograd.backward(forward().sum())
    finally:
        mkldnn.enabled = fused
        for parameter in parameters:
            parameter.grad = None
    return float(counter.get_total_flops()) / 2


def _vector_product(matrix: Sequence[int], *_: Any, **__: Any) -> int:
    return 2 * math.prod(matrix)


def _convolution_gradient(
    outputs: Sequence[int], inputs: Sequence[int], kernel: Sequence[int], *rest: Any, **_: Any
) -> int:
    """Each gradient costs what the forward pass does. PyTorch's own formula ignores groups of channels."""
    *_options, transposed, _padding, _groups, wanted = rest
    places = inputs if transposed else outputs
    return 2 * sum(wanted[:2]) * places[0] * math.prod(places[2:]) * math.prod(kernel)
