"""Local steps on a module's parameters, in place."""

from collections.abc import Sequence

import torch
from torch import Tensor

from airloom_core.errors import BadInput, suggest
from airloom_core.learning.model import LocalWork
from airloom_core.learning.optimizers import KEY, name_and_arguments


class Stepper:
    """The steps of `LocalWork`. `correction` has a tensor for each parameter."""

    def __init__(
        self, parameters: list[Tensor], work: LocalWork, correction: Sequence[Tensor] | None = None
    ) -> None:
        self._parameters, self._work, self._correction = parameters, work, correction
        self._start = [each.detach().clone() for each in parameters] if work.proximal else []
        self._optimizer = _optimizer(parameters, work) if work.optimizer else None

    def step(self, loss: Tensor) -> None:
        work = self._work
        slopes: Sequence[Tensor | None] = torch.autograd.grad(loss, self._parameters, allow_unused=True)
        with torch.no_grad():
            for place, (parameter, slope) in enumerate(zip(self._parameters, slopes, strict=True)):
                if work.l2 or work.proximal or self._correction:
                    slope = self._with_terms(place, torch.zeros_like(parameter) if slope is None else slope)
                if slope is None:
                    continue
                if self._optimizer:  # an optimizer may write to the gradient, so it gets a copy
                    parameter.grad = slope if slope.is_sparse else torch.empty_like(parameter).copy_(slope)
                else:
                    parameter.add_(slope, alpha=-work.learning_rate)
        if self._optimizer:
            self._optimizer.step()
            self._optimizer.zero_grad()

    def _with_terms(self, place: int, slope: Tensor) -> Tensor:
        """The slope with the penalty, the proximal term and the correction. Slopes may share their memory."""
        work = self._work
        parameter = self._parameters[place]
        slope = slope.to_dense()
        if work.l2:
            slope = slope.add(parameter, alpha=work.l2)
        if work.proximal:
            slope = slope.add(parameter - self._start[place], alpha=work.proximal)
        return slope + self._correction[place] if self._correction else slope


def _optimizer(parameters: list[Tensor], work: LocalWork) -> torch.optim.Optimizer:
    name, arguments = name_and_arguments(work.optimizer)
    kinds = {
        spelling.lower(): kind
        for spelling, kind in vars(torch.optim).items()
        if isinstance(kind, type) and torch.optim.Optimizer in kind.__mro__[1:]
    }
    if name == "lbfgs":
        raise BadInput(f"{KEY}: lbfgs passes over a batch several times in a step; use it in a training.fit")
    if name not in kinds:
        raise BadInput(f"{KEY}: torch.optim has no optimizer {name!r}; {suggest(name, kinds)}")
    try:
        return kinds[name](parameters, lr=work.learning_rate, **arguments)  # type: ignore[no-any-return]
    except (TypeError, ValueError, LookupError) as error:
        raise BadInput(f"{KEY}: {error}") from None
