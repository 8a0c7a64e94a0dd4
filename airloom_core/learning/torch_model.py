"""Any `torch.nn.Module` as a model. Import this only once PyTorch has been imported.

The weights are the trainable parameters, then the floating-point buffers that training changes. Everything else
(frozen parameters, constants, integer buffers) is built alike on every node from the seed, and is never sent.
"""

import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from airloom_core.arrays import Array, Float32Array
from airloom_core.datasets.samples import Samples
from airloom_core.errors import BadInput, RunFailed
from airloom_core.learning.metering import count_pass
from airloom_core.learning.model import LocalWork, Model
from airloom_core.plugins import users_traceback
from airloom_core.user_calls import seeded

_TRIAL_ROWS = 3
_LEAST_VARIANCE = 1e-12
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)

_Layout = Callable[[Tensor], Tensor]


def _layouts(features: int, image: tuple[int, ...] | None) -> list[_Layout]:
    """The forms in which a module may want its batch: rows, as stored, with one channel, channels first."""
    shape = tuple(image or (features,))
    layouts: list[_Layout] = [lambda rows: rows]
    if len(shape) < 3:
        layouts.append(lambda rows: rows.view(-1, 1, *shape))
    if len(shape) > 1:
        layouts.append(lambda rows: rows.view(-1, *shape))
    if len(shape) == 3:
        layouts.append(lambda rows: rows.view(-1, *shape).permute(0, 3, 1, 2).contiguous())
    return layouts


def _floats(values: Tensor) -> Tensor:
    """The values in one row, a complex one as its real and imaginary parts."""
    values = values.detach().resolve_conj()
    return (torch.view_as_real(values).float() if values.is_complex() else values).reshape(-1)


def _shaped_like(model: Tensor, floats: Tensor) -> Tensor:
    """The inverse of `_floats`, in the same memory."""
    return (torch.view_as_complex(floats.view(-1, 2)) if model.is_complex() else floats).view(model.shape)


def _spare_single_values(layer: nn.Module, inputs: tuple[Any, ...]) -> None:
    """One value in a channel has no variance, so batch normalisation uses its running statistics."""
    if inputs and inputs[0].ndim > 1 and inputs[0].numel() == inputs[0].shape[1]:
        layer.eval()


def _count_rows(_module: nn.Module, inputs: tuple[Any, ...]) -> None:
    """For an algorithm that runs the module by itself, after `load`."""
    if inputs and isinstance(inputs[0], Tensor) and inputs[0].ndim:
        count_pass(len(inputs[0]), gradient=torch.is_grad_enabled())


class TorchModel(Model):
    """Make it inside `seeded`. `log_variances` keeps variances as logarithms, which no noise makes negative."""

    runs_users_code = True

    def __init__(
        self,
        module: nn.Module,
        log_variances: bool,
        features: int,
        outputs: int,
        classification: bool,
        image_shape: tuple[int, ...] | None,
    ) -> None:
        self._outputs, self._classification, self._log_variances = outputs, classification, log_variances
        self.module = module.cpu().float()
        for layer in module.modules():
            if isinstance(layer, _BATCH_NORMS):
                layer.register_forward_pre_hook(_spare_single_values)
        numbers = torch.randn(_TRIAL_ROWS, features)
        ids = (numbers > 0).float()  # for a module that looks its input up, as `nn.Embedding` does
        self._layout, self._trial_rows = self._choose_layout(_layouts(features, image_shape), [numbers, ids])
        self._built = {name: buffer.detach().clone() for name, buffer in module.named_buffers()}
        versions = {name: buffer._version for name, buffer in module.named_buffers()}
        with torch.no_grad():
            self._scores(self._trial_rows, training=True)

        saved = module.state_dict().keys()
        self._constants: list[str] = []
        self._statistics: list[str] = []
        for name, built in self._built.items():
            if name in saved and (built.is_floating_point() or built.is_complex()):
                moved = self._has_changed(name) or module.get_buffer(name)._version != versions[name]
                (self._statistics if moved else self._constants).append(name)
        self.buffers = sum(_floats(self._built[name]).numel() for name in self._statistics)

        self._trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
        if not self._trainable:
            raise BadInput(f"model.kind: {type(module).__name__} has no parameter to train")
        if any(parameter.dtype == torch.cdouble for parameter in self._trainable):
            raise BadInput(
                "model.kind: weights travel in single precision; use torch.cfloat, not torch.cdouble"
            )
        self._trainable.sort(key=lambda parameter: not parameter.is_complex())  # which need even offsets
        parts = [_floats(parameter) for parameter in self._trainable]
        flat = torch.cat(parts)
        for parameter, part in zip(
            self._trainable, torch.split(flat, [len(part) for part in parts]), strict=True
        ):
            parameter.data = _shaped_like(parameter, part)
        self._parameters: Float32Array = flat.numpy()
        """The memory of all the trainable parameters."""
        self._initial = self._weights(self._built.__getitem__)
        if not isinstance(module, torch.jit.ScriptModule):  # which takes no hooks
            module.register_forward_pre_hook(_count_rows)

    def initial(self, rng: np.random.Generator) -> Float32Array:
        return self._initial.copy()

    def multiply_adds(self) -> float:
        from airloom_core.learning.torch_operations import multiply_adds

        self.load(self._initial)
        with seeded(0):
            count = multiply_adds(lambda: self._scores(self._trial_rows, training=True), self._trainable)
        # The counter leaves out what acts value by value, such as biases and gains.
        count += 2 * _TRIAL_ROWS * sum(each.numel() for each in self._trainable if each.ndim < 2)
        return count / _TRIAL_ROWS or 2 * len(self._parameters)

    def load(self, weights: Float32Array) -> nn.Module:
        """The module with these weights, and with nothing left of the last device's turn."""
        start = len(self._parameters)
        self._parameters[:] = weights[:start]
        for name, built in self._built.items():
            if name in self._constants:
                continue
            values = built.clone()
            if name in self._statistics:
                size = len(_floats(built))
                values = _shaped_like(built, torch.tensor(weights[start : start + size]))
                start += size
                if name.endswith("running_var"):
                    values = values.exp() if self._log_variances else values.clamp(min=0)
            owner, _, attribute = name.rpartition(".")
            setattr(self.module.get_submodule(owner), attribute, values)
        return self.module

    def predict(self, weights: Float32Array, features: Float32Array) -> Array:
        with seeded(0), torch.no_grad():
            scores = self._evaluate(weights, features)
            return np.array((scores.argmax(dim=1) if self._classification else scores).detach().numpy())

    def loss(self, weights: Float32Array, features: Float32Array, labels: Array) -> float:
        with seeded(0), torch.no_grad():
            return float(self._loss(self._evaluate(weights, features), labels))

    def gradient(self, weights: Float32Array, features: Float32Array, labels: Array) -> Float32Array:
        if weights is self._parameters:  # a step of `train`
            return self._slope(features, labels)
        self.load(weights)
        with seeded(zlib.crc32(weights.tobytes())):
            return np.pad(self._slope(features, labels), (0, self.buffers))

    def train(self, weights: Float32Array, shard: Samples, work: LocalWork) -> Float32Array:
        self.load(weights)
        if work.correction is not None:
            work = replace(work, correction=work.correction[: len(self._parameters)])
        with seeded(int(work.rng.integers(2**63))):
            self._parameters[:] = super().train(self._parameters, shard, work)
        for name in filter(self._has_changed, self._constants):
            raise RunFailed(
                f"model.kind: the buffer {name} changed in training, but not in a trial pass, so it is not "
                "among the weights; write to it in every training pass"
            )
        return self._weights(self.module.get_buffer)

    def _weights(self, buffer: Callable[[str], Tensor]) -> Float32Array:
        parts = [self._parameters]
        for name in self._statistics:
            values = _floats(buffer(name))
            if self._log_variances and name.endswith("running_var"):
                values = values.clamp(min=_LEAST_VARIANCE).log()
            parts.append(values.numpy())
        return np.concatenate(parts, dtype=np.float32)

    def _has_changed(self, name: str) -> bool:
        return not torch.allclose(self.module.get_buffer(name), self._built[name], 0, 0, equal_nan=True)

    def _choose_layout(self, layouts: list[_Layout], trials: list[Tensor]) -> tuple[_Layout, Tensor]:
        """The first layout that the module takes, and trial rows that it takes in it.

        One in which rows affect each other comes last: `nn.LSTM` reads plain rows as one sequence.
        """
        failures: dict[_Layout, str] = {}
        for rows in trials:
            mixing = []
            for self._layout in layouts:
                try:
                    with torch.no_grad():
                        self._scores(rows, training=False)
                    if not self._mixes(rows):
                        return self._layout, rows
                    mixing.append(self._layout)
                except Exception as error:
                    cause = (
                        str(error) if isinstance(error, BadInput) else users_traceback(error, *torch.__path__)
                    )
                    shape = tuple(self._layout(rows).shape)
                    failures[self._layout] = f"With a batch of shape {shape}: {cause}"
            if mixing:
                return mixing[0], rows
        heading = f"model.kind: {type(self.module).__name__} takes the data in none of its forms."
        raise BadInput("\n\n".join([heading, *failures.values()]))

    def _mixes(self, rows: Tensor) -> bool:
        """Whether the middle row's scores depend on its neighbours."""
        scores = []
        for batch in (rows.clone(), rows[[1] * len(rows)]):
            with seeded(0), torch.no_grad():
                scores.append(self._scores(batch, training=False)[1])
        return not torch.allclose(scores[0], scores[1], rtol=1e-4, atol=1e-6, equal_nan=True)

    def _scores(self, rows: Tensor, *, training: bool) -> Tensor:
        self.module.train(training)
        scores = self.module(self._layout(rows))
        wanted = (len(rows), self._outputs)
        if not isinstance(scores, Tensor):
            raise BadInput(f"the module gave a {type(scores).__name__}, not a tensor of shape {wanted}")
        if scores.shape != wanted and not (self._outputs == 1 and scores.numel() == len(rows)):
            raise BadInput(
                f"the module gave shape {tuple(scores.shape)}, not {wanted}: one score for each class or target"
            )
        return scores.reshape(wanted)

    def _evaluate(self, weights: Float32Array, features: Float32Array) -> Tensor:
        self.load(weights)
        return self._scores(torch.tensor(features), training=False)

    def _loss(self, scores: Tensor, labels: Array) -> Tensor:
        targets = torch.tensor(labels)
        if callable(own := getattr(self.module, "loss", None)):
            return own(scores, targets)  # type: ignore[no-any-return]
        if self._classification:
            return nn.functional.cross_entropy(scores, targets)
        return (scores - targets).square().sum() / (2 * len(targets))

    def _slope(self, features: Float32Array, labels: Array) -> Float32Array:
        loss = self._loss(self._scores(torch.tensor(features), training=True), labels)
        slopes = torch.autograd.grad(loss, self._trainable, materialize_grads=True)
        return torch.cat([_floats(slope.to_dense()) for slope in slopes]).numpy()
