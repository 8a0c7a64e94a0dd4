"""Any `torch.nn.Module` as a model."""

import ctypes
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils._pytree import tree_leaves
from xxhash import xxh3_64_intdigest

from airloom_core.arrays import Array, Float32Array, FloatArray
from airloom_core.datasets.samples import Samples
from airloom_core.learning.metering import count_pass
from airloom_core.learning.model import LocalWork, Model
from airloom_core.learning.pytorch import inputs, trial
from airloom_core.learning.pytorch.layout import ChannelsLast
from airloom_core.learning.pytorch.outputs import Outputs
from airloom_core.learning.pytorch.own_loop import OwnLoop
from airloom_core.learning.pytorch.steps import Stepper
from airloom_core.learning.pytorch.weights import Weights, floats
from airloom_core.learning.shape import Shape
from airloom_core.scenario.learning import ModelSettings, Training
from airloom_core.user_calls import seeded

_IMAGES_AT_A_TIME = 128
"""More images take more memory, and are no faster. Of images with over `_SMALL_IMAGE` values, half as many."""
_SMALL_IMAGE = 1024
_ROWS_AT_A_TIME = 256
_LARGEST_IN_HEAP_BYTES = 32 << 20


def _spare_single_values(layer: nn.Module, given: tuple[Any, ...]) -> None:
    """One value in a channel has no variance, and PyTorch refuses it. The running statistics serve instead."""
    if layer.training and given and given[0].ndim > 1 and given[0].numel() == given[0].shape[1]:
        vars(layer).update(training=False, _spared=True)


def _resume_training(layer: nn.Module, *_: Any) -> None:
    if vars(layer).pop("_spared", False):
        layer.training = True


def _count_rows(_module: nn.Module, given: tuple[Any, ...], named: dict[str, Any]) -> None:
    """For users' code that runs the module by itself."""
    for value in tree_leaves((given, named)):
        if isinstance(value, Tensor) and value.ndim:
            count_pass(len(value), gradient=torch.is_grad_enabled())
            return


class TorchModel(Model):
    """Make it inside `seeded`. `log_variances` is for links on which noise could make a variance negative."""

    runs_users_code = True

    def __init__(
        self, module: nn.Module, data: Shape, settings: ModelSettings, log_variances: bool = False
    ) -> None:
        assert data.examples is not None
        self.module = module.cpu().float()
        self.device = torch.device("cpu")
        self.outputs = Outputs(module, data)
        examples = data.examples.features()
        self._parts = data.parts
        self.own_loop: OwnLoop | None = None
        self._examples = torch.from_numpy(examples)
        forms = inputs.forms(module, data, settings.input_shape, examples)
        may_mix = bool(settings.evaluation_batch)
        self.form = trial.choose_form(module, self.outputs, forms, self._examples, may_mix=may_mix)
        self._layout: AbstractContextManager[Any] = nullcontext()
        self._is_training: bool | None = None
        self._evaluated: int | None = None
        """The digest of the weights in the module, while nothing but evaluation has used it."""
        self._is_lent = False
        """Whether other code has the module, and may change it between two evaluations."""
        with torch.no_grad():
            self._try(training=False)  # makes the weights of lazy layers
        for layer in module.modules():
            if isinstance(layer, _BatchNorm):
                layer.register_forward_pre_hook(_spare_single_values)
                layer.register_forward_hook(_resume_training)
        self.weights = Weights(module, self._training_trial, log_variances)
        self.buffers = self.weights.buffers
        convolves = any(isinstance(layer, nn.Conv2d) for layer in module.modules())
        images = _IMAGES_AT_A_TIME if data.features <= _SMALL_IMAGE else _IMAGES_AT_A_TIME // 2
        self._at_a_time = settings.evaluation_batch or (images if convolves else _ROWS_AT_A_TIME)
        self._study_evaluation(convolves)
        self.weights.release()
        self._trim_heap()
        if not isinstance(module, torch.jit.ScriptModule):  # a scripted module takes no hooks
            module.register_forward_pre_hook(_count_rows, with_kwargs=True)

    def use_own_loop(self, training: Training) -> None:
        self.own_loop = OwnLoop(training, self.form, self._parts)

    def move_to(self, device: torch.device) -> None:
        self.device = device
        self._evaluated = None
        self.weights.move_to(device)

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Also seeds the generator of the model's GPU."""
        with seeded(seed):
            if self.device.type == "cuda":
                torch.cuda.set_device(self.device)
                torch.cuda.manual_seed(seed)
            yield

    def initial(self, rng: np.random.Generator) -> Float32Array:
        return self.weights.initial.copy()

    def multiply_adds(self) -> float:
        from airloom_core.learning.pytorch.operations import multiply_adds

        self._load(self.weights.initial)
        rows = len(self._examples)
        parameters = self.weights.parameters
        with seeded(0):
            count = multiply_adds(lambda: self._try(training=True), parameters)
        # The counter leaves out what acts value by value, such as biases and gains.
        count += 2 * rows * sum(each.numel() for each in parameters if each.ndim < 2)
        return count / rows or 2 * self.weights.trained

    @property
    def chosen_input_shape(self) -> list[int] | None:
        """A run records it, so that its model is used in the same way without the training rows."""
        return list(self.form.shape) if isinstance(self.form, inputs.OneTensor) and not self._parts else None

    @property
    def has_embeddings(self) -> bool:
        return any(isinstance(layer, nn.Embedding | nn.EmbeddingBag) for layer in self.module.modules())

    def looks_up_ids(self) -> bool:
        return trial.looks_up_ids(self._load(self.weights.initial), self.form, self._examples)

    def load(self, weights: Float32Array) -> nn.Module:
        """The module with these weights, and with nothing left of the last device's turn."""
        self._is_lent = True
        return self._load(weights)

    def _load(self, weights: Float32Array) -> nn.Module:
        self.weights.load(weights)
        self._evaluated = self._is_training = None
        return self.module

    def scores(self, weights: Float32Array, features: Float32Array) -> Float32Array:
        """(rows, outputs): the logit of each class, or the regression targets."""
        return _array(self.outputs.for_each_output(self._evaluate(weights, features)))

    class_scores = scores

    def predict(self, weights: Float32Array, features: Float32Array) -> Array:
        return _array(self.outputs.predictions(self._evaluate(weights, features)))

    def loss(self, weights: Float32Array, features: Float32Array, labels: Array) -> float:
        return self._loss(self._evaluate(weights, features), labels)

    def loss_and_predictions(
        self, weights: Float32Array, features: Float32Array, labels: Array
    ) -> tuple[float, Array]:
        scores = self._evaluate(weights, features)
        return self._loss(scores, labels), _array(self.outputs.predictions(scores))

    def row_losses(self, weights: Float32Array, features: Float32Array, labels: Array) -> FloatArray:
        scores = self._evaluate(weights, features)
        with torch.no_grad():
            return _array(self.outputs.row_losses(scores, self.tensor(labels))).astype(float).ravel()

    def gradient(self, weights: Float32Array, features: Float32Array, labels: Array) -> Float32Array:
        self._load(weights)
        with self.seeded(_digest(weights) >> 1):
            loss = self._training_loss(features, labels)
            slopes = torch.autograd.grad(loss, self.weights.parameters, materialize_grads=True)
        return np.pad(_array(torch.cat([floats(slope.to_dense()) for slope in slopes])), (0, self.buffers))

    def train(self, weights: Float32Array, shard: Samples, work: LocalWork) -> Float32Array:
        self._load(weights)
        if self.own_loop:
            with self.seeded(int(work.rng.integers(2**63))):
                self.own_loop(self.module, shard, work, self.device)
        else:
            self._take_steps(shard, work)
        self._trim_heap()
        return self.weights.read()

    def _take_steps(self, shard: Samples, work: LocalWork) -> None:
        correction = None if work.correction is None else self.weights.split(work.correction)
        with self.seeded(int(work.rng.integers(2**63))):
            stepper = Stepper(self.weights.parameters, work, correction)
            for features, labels in work.batches(shard):
                stepper.step(self._training_loss(features, labels))

    def _trim_heap(self) -> None:
        """glibc keeps the memory of freed gradients, but cannot use it for a large model's flat vectors."""
        if self.weights.initial.nbytes > _LARGEST_IN_HEAP_BYTES and hasattr(
            libc := ctypes.CDLL(None), "malloc_trim"
        ):
            libc.malloc_trim(0)

    def tensor(self, array: Array) -> Tensor:
        """A copy, as a module may change its input in place."""
        return torch.from_numpy(np.array(array, order="C")).to(self.device)

    def _forward(self, rows: Tensor, *, training: bool) -> Tensor:
        if training != self._is_training:
            self.module.train(training)
            self._is_training = training
        batch = self.form(rows)
        with self._layout:
            output = inputs.run(self.module, batch)
        return self.outputs.scores(output, len(rows))

    def _training_loss(self, features: Float32Array, labels: Array) -> Tensor:
        return self.outputs.loss(self._forward(self.tensor(features), training=True), self.tensor(labels))

    def _loss(self, scores: Tensor, labels: Array) -> float:
        with torch.no_grad():
            return float(self.outputs.loss(scores, self.tensor(labels)))

    def _evaluate(self, weights: Float32Array, features: Float32Array) -> Tensor:
        if (digest := _digest(weights)) != self._evaluated:
            self._load(weights)
        with nullcontext() if self._is_pure else self.seeded(0), torch.no_grad():
            parts = torch.split(self.tensor(features), self._at_a_time)
            scores = torch.cat([self._forward(rows, training=False) for rows in parts])
        self._evaluated = digest if self._is_pure and not self._is_lent else None
        return scores

    def _try(self, *, training: bool) -> Tensor:
        return self._forward(self._examples.to(self.device, copy=True), training=training)

    def _training_trial(self) -> None:
        self.outputs.note_last_operation(self._try(training=True))

    def _study_evaluation(self, convolves: bool) -> None:
        """Find out whether evaluation draws or remembers anything, and whether channels may come last."""
        self._load(self.weights.initial)
        with seeded(0), torch.no_grad():
            plain = self._try(training=False)
            self._is_pure = torch.equal(plain, self._try(training=False))
        if convolves:
            self._layout = ChannelsLast()
            with suppress(Exception), seeded(0):
                with torch.no_grad():
                    agrees = trial.agree(plain, self._try(training=False))
                torch.autograd.grad(
                    self._try(training=True).sum(), self.weights.parameters, allow_unused=True
                )
                if agrees:
                    return
            self._layout = nullcontext()


def _digest(weights: Float32Array) -> int:
    return xxh3_64_intdigest(np.ascontiguousarray(weights).data)


def _array(values: Tensor) -> Array:
    return values.detach().cpu().numpy()
