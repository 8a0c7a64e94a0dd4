"""Refusing local training that cannot be done as the scenario says, once the data and the model are known."""

import functools
from collections.abc import Iterator

import numpy as np

from airloom_core import plugins
from airloom_core.arrays import IntArray
from airloom_core.datasets.samples import Samples
from airloom_core.errors import BadInput
from airloom_core.learning import optimizers
from airloom_core.learning.catalogue import build_algorithm, initial_weights
from airloom_core.learning.local_work import local_steps, local_work
from airloom_core.learning.model import Model
from airloom_core.scenario.learning import MAX_LOCAL_STEPS, USES_GPU, USES_OWN_LOOP
from airloom_core.scenario.schema import Scenario


def check_training(scenario: Scenario, model: Model, examples: Samples, held: IntArray) -> None:
    """`held` has the samples of each device."""
    if faults := list(_faults(scenario, model, local_steps(scenario, held))):
        raise BadInput("\n".join(faults))
    work = local_work(scenario, 1, 1, np.random.default_rng(0))
    if work.optimizer and not USES_OWN_LOOP.holds(scenario):
        step = functools.partial(model.train, initial_weights(model, scenario.seed), examples, work)
        plugins.call(optimizers.KEY, step)


def _faults(scenario: Scenario, model: Model, steps: IntArray) -> Iterator[str]:
    training = scenario.training
    has_loop = USES_OWN_LOOP.holds(scenario)
    is_plain = optimizers.is_plain(training.optimizer)
    if has_loop and not getattr(model, "own_loop", None):
        yield "training.fit: your own loop needs a PyTorch module as model.kind"
    if USES_GPU.holds(scenario) and not hasattr(model, "move_to"):
        yield 'training.device: only a PyTorch module as model.kind trains on a GPU; set it to "cpu"'
    if has_loop and training.algorithm in ("fedprox", "scaffold", "surrogate"):
        yield f"training.fit: {training.algorithm} changes each local step, which your loop takes by itself; keep one"
    if scenario.is_twin and (has_loop or training.local_epochs):
        yield f"training.{'fit' if has_loop else 'local_epochs'}: a twin decides the local steps; remove the key"
    if steps.max(initial=0) > MAX_LOCAL_STEPS:
        yield f"training.local_epochs: {steps.max():,} steps in a round are past the limit of {MAX_LOCAL_STEPS:,}"
    if not is_plain and (training.algorithm == "scaffold" or build_algorithm(scenario).exchanges_gradients):
        yield f"{optimizers.KEY}: the formulas of {training.algorithm} hold for plain steps only; remove the key"
    if training.algorithm == "scaffold" and len(set(steps.tolist())) > 1:
        yield (
            "training.local_epochs: scaffold needs as many steps on every device, and the shards differ in size; "
            "use training.local_steps"
        )
