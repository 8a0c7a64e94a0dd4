"""Local steps on a module's parameters, in place."""

from collections.abc import Sequence

import torch
from torch import Tensor

from airloom_core.learning.model import LocalWork


class Stepper:
    """The steps of `LocalWork`. `correction` has a tensor for each parameter."""

    def __init__(
        self, parameters: list[Tensor], work: LocalWork, correction: Sequence[Tensor] | None
    ) -> None:
        self._parameters, self._work, self._correction = parameters, work, correction
        self._start = [each.detach().clone() for each in parameters] if work.proximal else []

    def step(self, loss: Tensor) -> None:
        work = self._work
        slopes: list[Tensor | None] = list(torch.autograd.grad(loss, self._parameters, allow_unused=True))
        with torch.no_grad():
            for place, parameter in enumerate(self._parameters):
                slope = slopes[place]
                if work.l2 or work.proximal or self._correction:
                    slope = self._with_terms(place, torch.zeros_like(parameter) if slope is None else slope)
                if slope is not None:
                    parameter.add_(slope, alpha=-work.learning_rate)

    def _with_terms(self, place: int, slope: Tensor) -> Tensor:
        """The slope with the penalty, the proximal term and the correction. Autograd may share its memory."""
        work, parameter, slope = self._work, self._parameters[place], slope.to_dense()
        if work.l2:
            slope = slope.add(parameter, alpha=work.l2)
        if work.proximal:
            slope = slope.add(parameter - self._start[place], alpha=work.proximal)
        return slope + self._correction[place] if self._correction else slope
