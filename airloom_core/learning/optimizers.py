"""Local optimizers for numpy models, with PyTorch's names, arguments and arithmetic.

Each is made anew for a device's round. It turns a gradient, which it may overwrite, into the direction of a step:
w ← w − rate·direction.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

from airloom_core.arrays import Float32Array
from airloom_core.errors import BadInput, suggest

KEY = "training.optimizer"


@dataclass
class _Optimizer:
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        self.steps = 0
        self.first: Any = 0.0
        self.second: Any = 0.0
        self.other: Any = 0.0

    def __call__(self, weights: Float32Array, gradient: Float32Array) -> Float32Array:
        self.steps += 1
        if self.weight_decay:
            gradient += self.weight_decay * weights
        return self.direction(gradient)  # type: ignore[no-any-return]

    def direction(self, gradient: Float32Array) -> Any:
        raise NotImplementedError


@dataclass
class _Sgd(_Optimizer):
    momentum: float = 0.0
    dampening: float = 0.0
    nesterov: bool = False

    def direction(self, gradient: Float32Array) -> Any:
        if self.nesterov and (self.dampening or not self.momentum):
            raise BadInput(f"{KEY}: nesterov needs a momentum above 0, and no dampening")
        if not self.momentum:
            return gradient
        self.first = self.momentum * self.first + (1 - self.dampening * (self.steps > 1)) * gradient
        return gradient + self.momentum * self.first if self.nesterov else self.first.copy()


@dataclass
class _Adam(_Optimizer):
    betas: Sequence[float] = (0.9, 0.999)
    eps: float = 1e-8
    amsgrad: bool = False

    def direction(self, gradient: Float32Array) -> Any:
        beta1, beta2 = self.betas
        self.first = beta1 * self.first + (1 - beta1) * gradient
        second = self.second = beta2 * self.second + (1 - beta2) * np.square(gradient)
        if self.amsgrad:
            second = self.other = np.maximum(self.other, second)
        return self.first / (1 - beta1**self.steps) / (np.sqrt(second / (1 - beta2**self.steps)) + self.eps)


@dataclass
class _AdamW(_Adam):
    weight_decay: float = 0.01

    def __call__(self, weights: Float32Array, gradient: Float32Array) -> Float32Array:
        self.steps += 1
        return self.direction(gradient) + self.weight_decay * weights  # type: ignore[no-any-return]


@dataclass
class _RmsProp(_Optimizer):
    alpha: float = 0.99
    eps: float = 1e-8
    momentum: float = 0.0
    centered: bool = False

    def direction(self, gradient: Float32Array) -> Any:
        variance = self.second = self.alpha * self.second + (1 - self.alpha) * np.square(gradient)
        if self.centered:
            self.other = self.alpha * self.other + (1 - self.alpha) * gradient
            variance = variance - np.square(self.other)
        self.first = self.momentum * self.first + gradient / (np.sqrt(variance) + self.eps)
        return self.first.copy()


@dataclass
class _Adagrad(_Optimizer):
    lr_decay: float = 0.0
    initial_accumulator_value: float = 0.0
    eps: float = 1e-10

    def direction(self, gradient: Float32Array) -> Any:
        self.second = self.second + np.square(gradient)
        root = np.sqrt(self.second + self.initial_accumulator_value)
        return gradient / (root + self.eps) / (1 + (self.steps - 1) * self.lr_decay)


OPTIMIZERS = {"sgd": _Sgd, "adam": _Adam, "adamw": _AdamW, "rmsprop": _RmsProp, "adagrad": _Adagrad}


def name_and_arguments(settings: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    arguments = dict(settings)
    return str(arguments.pop("name", "sgd")).lower(), arguments


def is_plain(settings: Mapping[str, Any]) -> bool:
    """Whether a step is the gradient times the rate."""
    name, arguments = name_and_arguments(settings)
    return name == "sgd" and not any(arguments.values())


def build(settings: Mapping[str, Any]) -> Callable[[Float32Array, Float32Array], Float32Array]:
    name, arguments = name_and_arguments(settings)
    if name not in OPTIMIZERS:
        raise BadInput(f"{KEY}: a numpy model has no optimizer {name!r}; {suggest(name, OPTIMIZERS)}")
    defaults = {field.name: field.default for field in fields(OPTIMIZERS[name])}
    for argument, value in arguments.items():
        if argument not in defaults:
            raise BadInput(f"{KEY}: {name} has no argument {argument}; {suggest(argument, defaults)}")
        if argument == "betas":
            if not (
                isinstance(value, list | tuple) and len(value) == 2 and all(_is_below(v, 1) for v in value)
            ):
                raise BadInput(f"{KEY}: betas must be two numbers from 0 to below 1, not {value!r}")
        elif not _is_below(value, np.inf):
            raise BadInput(f"{KEY}: {argument} must be a number from 0 up, or true or false, not {value!r}")
    optimizer: _Optimizer = OPTIMIZERS[name](**arguments)
    return optimizer


def _is_below(value: Any, limit: float) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < limit
