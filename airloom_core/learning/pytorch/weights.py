"""A module's weights as one flat vector.

The weights are the trainable parameters, then the floating-point buffers that training changes. Everything else
(frozen parameters, constants, integer buffers) is built alike on every node from the seed, and is never sent.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from airloom_core.arrays import Float32Array
from airloom_core.errors import BadInput, RunFailed

_LEAST_VARIANCE = 1e-12


def floats(values: Tensor) -> Tensor:
    """The values in one row, a complex one as its real and imaginary parts."""
    values = values.detach().resolve_conj()
    return (torch.view_as_real(values).float() if values.is_complex() else values).reshape(-1)


def _shaped_like(models: Sequence[Tensor], flat: Tensor) -> list[Tensor]:
    """Views of the start of `flat`, in the shapes of `models`: the inverse of `floats`."""
    sizes = [model.numel() * (1 + model.is_complex()) for model in models]
    parts = torch.split(flat[: sum(sizes)], sizes)
    return [
        (torch.view_as_complex(part.view(-1, 2)) if model.is_complex() else part).view(model.shape)
        for model, part in zip(models, parts, strict=True)
    ]


class Weights:
    """`training_pass` shows which buffers change. `log_variances` keeps variances as logarithms, which no noise
    makes negative."""

    def __init__(self, module: nn.Module, training_pass: Callable[[], object], log_variances: bool) -> None:
        self._module, self._log_variances = module, log_variances
        self._built = {name: buffer.detach().clone() for name, buffer in module.named_buffers()}
        self._places = {
            name: (module.get_submodule(name.rpartition(".")[0]), name.rpartition(".")[2])
            for name in self._built
        }
        versions = {name: buffer._version for name, buffer in module.named_buffers()}
        training_pass()

        saved = module.state_dict().keys()
        self._constants: set[str] = set()
        self.statistics: list[str] = []
        for name, built in self._built.items():
            if name not in saved or not (built.is_floating_point() or built.is_complex()):
                continue
            if self._has_changed(name) or self._buffer(name)._version != versions[name]:
                self.statistics.append(name)
            else:
                self._constants.add(name)
        self.buffers = sum(len(floats(self._built[name])) for name in self.statistics)

        trainable = [(name, value) for name, value in module.named_parameters() if value.requires_grad]
        if not trainable:
            raise BadInput(f"model.kind: {type(module).__name__} has no parameter to train")
        if any(value.dtype == torch.cdouble for _, value in trainable):
            raise BadInput(
                "model.kind: weights travel in single precision; use torch.cfloat, not torch.cdouble"
            )
        trainable.sort(key=lambda pair: not pair[1].is_complex())  # complex values need even offsets
        self.names = [name for name, _ in trainable]
        self.parameters: list[Tensor] = [value for _, value in trainable]
        self.initial = self.flattened(self.parameters, self._built.__getitem__)
        self.trained = len(self.initial) - self.buffers
        self.move_to(torch.device("cpu"))

    def move_to(self, device: torch.device) -> None:
        """Call `load` after this."""
        self._module.to(device)
        self._built = {name: built.to(device) for name, built in self._built.items()}
        self._memory = torch.empty(self.trained, device=device)
        self._views = _shaped_like(self.parameters, self._memory)

    def release(self) -> None:
        """Hold the weights only once until the next `load`, which a node that never runs the module never calls."""
        self.move_to(torch.device("cpu"))
        views = _shaped_like(self.parameters, torch.from_numpy(self.initial))
        for parameter, view in zip(self.parameters, views, strict=True):
            parameter.data = view

    def split(self, vector: Float32Array) -> list[Tensor]:
        """A copy of a vector like the weights, as a tensor for each parameter."""
        return _shaped_like(self.parameters, torch.tensor(vector).to(self._memory))

    def load(self, weights: Float32Array) -> None:
        """Give the module these weights, and leave nothing of the last device's turn."""
        self._memory.copy_(torch.from_numpy(np.require(weights[: self.trained], requirements=["C", "W"])))
        for parameter, view in zip(self.parameters, self._views, strict=True):
            parameter.data = view
            parameter.grad = None
            parameter.requires_grad_()
        start = self.trained
        for name, built in self._built.items():
            if name in self._constants:
                continue
            values = built.clone()
            if name in self.statistics:
                size = len(floats(built))
                (values,) = _shaped_like(
                    [built], torch.tensor(weights[start : start + size]).to(self._memory)
                )
                start += size
                if name.endswith("running_var"):
                    values = values.exp() if self._log_variances else values.clamp(min=0)
            setattr(*self._places[name], values)

    def read(self) -> Float32Array:
        """The module's weights after training."""
        for name in filter(self._has_changed, sorted(self._constants)):
            raise RunFailed(
                f"model.kind: the buffer {name} changed in training, but not in a trial pass, so it is not "
                "among the weights; write to it in every training pass"
            )
        return self.flattened(self.parameters, self._buffer)

    def flattened(self, parameters: Sequence[Tensor], buffer: Callable[[str], Tensor]) -> Float32Array:
        parts = [floats(parameter) for parameter in parameters]
        for name in self.statistics:
            values = floats(buffer(name))
            if self._log_variances and name.endswith("running_var"):
                values = values.clamp(min=_LEAST_VARIANCE).log()
            parts.append(values)
        return torch.cat(parts).float().cpu().numpy()

    def _buffer(self, name: str) -> Tensor:
        return getattr(*self._places[name])  # type: ignore[no-any-return]

    def _has_changed(self, name: str) -> bool:
        return not torch.allclose(self._buffer(name), self._built[name], 0, 0, equal_nan=True)
