"""Training the models of many devices in one batch, which a small model needs to keep a GPU busy."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor
from torch.func import functional_call, vmap

from airloom_core.arrays import Float32Array
from airloom_core.datasets.samples import Samples
from airloom_core.learning import optimizers
from airloom_core.learning.model import LocalWork
from airloom_core.learning.pytorch import inputs
from airloom_core.learning.pytorch.model import TorchModel
from airloom_core.learning.pytorch.steps import Stepper

_LARGEST_MODEL = 2_000_000
"""The size is in parameters, frozen ones included."""
_MOST_DEVICES = 32
_MOST_ROWS = 4096
"""The most rows in one step of all the devices together."""


def most_together(model: TorchModel, values: int, shard: Samples, work: LocalWork) -> int:
    """The optimizer must treat each value by itself, as it gets the parameters of all devices as one."""
    is_small = sum(parameter.numel() for parameter in model.module.parameters()) <= _LARGEST_MODEL
    by_value = optimizers.name_and_arguments(work.optimizer)[0] in optimizers.OPTIMIZERS
    suits = is_small and by_value and model.own_loop is None
    return min(_MOST_DEVICES, _MOST_ROWS // work.batch_rows(shard)) if suits else 1


def train_together(
    model: TorchModel, weights: Float32Array, shards: Sequence[Samples], works: Sequence[LocalWork]
) -> list[Float32Array]:
    """What `model.train` gives for each device, but for rounding and for the module's own random draws."""
    module = model.load(weights).train()
    count = len(shards)
    names = model.weights.names

    def copies(values: Tensor) -> Tensor:
        return values.detach().expand(count, *values.shape).clone()

    def loss_of(own: dict[str, Tensor], rows: Tensor, labels: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        own = dict(own)  # `functional_call` puts into it the buffers that the module replaces

        def forward(*given: Any, **named: Any) -> Any:
            return functional_call(module, own, given, named)

        scores = model.outputs.scores(inputs.run(forward, model.form(rows)), len(rows))
        return model.outputs.loss(scores, labels), {name: own[name] for name in buffers}

    parameters = [copies(parameter).requires_grad_() for parameter in model.weights.parameters]
    buffers = {name: copies(buffer) for name, buffer in module.named_buffers()}
    seeds = [int(work.rng.integers(2**63)) for work in works]
    with model.seeded(seeds[0]):
        stepper = Stepper(parameters, works[0])
        for batches in zip(*map(LocalWork.batches, works, shards), strict=True):
            rows, labels = (model.tensor(np.stack(arrays)) for arrays in zip(*batches, strict=True))
            own = dict(zip(names, parameters, strict=True)) | buffers
            losses, buffers = vmap(loss_of, randomness="different")(own, rows, labels)
            buffers = {name: buffer.detach().contiguous() for name, buffer in buffers.items()}
            stepper.step(losses.sum())

    def buffer_of(place: int, name: str) -> Tensor:
        return buffers[name][place]

    return [
        model.weights.flattened([parameter[place] for parameter in parameters], partial(buffer_of, place))
        for place in range(count)
    ]
