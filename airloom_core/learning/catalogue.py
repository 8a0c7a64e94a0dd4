"""The model, algorithm and compressor that a scenario names."""

import functools
import math
import sys
from contextlib import nullcontext
from numbers import Real
from typing import Any

import numpy as np

from airloom_core import plugins, user_calls
from airloom_core.arrays import Float32Array
from airloom_core.errors import BadInput
from airloom_core.learning import attributes
from airloom_core.learning.algorithms.fedadam import FedAdam
from airloom_core.learning.algorithms.fedasync import FedAsync
from airloom_core.learning.algorithms.fedavg import FedAvg
from airloom_core.learning.algorithms.fedavgm import FedAvgM
from airloom_core.learning.algorithms.fedprox import FedProx
from airloom_core.learning.algorithms.scaffold import Scaffold
from airloom_core.learning.algorithms.surrogate import Surrogate
from airloom_core.learning.compression.compressor import Compressor
from airloom_core.learning.compression.quantise import Quantise
from airloom_core.learning.compression.seeded import SeededCompressor
from airloom_core.learning.compression.top_k import TopK
from airloom_core.learning.flower import FlowerModel
from airloom_core.learning.linear import Linear, Logistic
from airloom_core.learning.mlp import Mlp
from airloom_core.learning.model import MAX_PARAMETERS, Model
from airloom_core.learning.shape import Shape as Shape
from airloom_core.learning.svm.model import Svm
from airloom_core.links.catalogue import build_link
from airloom_core.needs import Feature
from airloom_core.randomness import Purpose, generator
from airloom_core.scenario.learning import NETWORKS, USES_OWN_LOOP
from airloom_core.scenario.schema import Scenario

MODELS: plugins.Builtins = {"logistic": Logistic, "linear": Linear, "mlp": Mlp, "svm": Svm} | {
    name: f"airloom_core.learning.pytorch.networks:{name}" for name in NETWORKS
}
ALGORITHMS: plugins.Builtins = {
    "fedavg": FedAvg,
    "surrogate": Surrogate,
    "fedprox": FedProx,
    "fedavgm": FedAvgM,
    "fedadam": FedAdam,
    "scaffold": Scaffold,
    "fedasync": FedAsync,
}
COMPRESSORS: plugins.Builtins = {"quantise": Quantise, "top_k": TopK}

_REFERENCE_CYCLES = 7000
_REFERENCE_MULTIPLY_ADDS = 2 * (784 + 1) * 10
"""Logistic regression on MNIST, which sets the scale of every model's cycles."""


def build_model(scenario: Scenario, shape: Shape) -> Model:
    if scenario.flower.client:
        return FlowerModel(scenario)
    usual = "svm" if scenario.loop == "centralized" else "logistic" if shape.classification else "linear"
    kind = scenario.model.kind or usual
    if kind in ("logistic", "svm") and not shape.classification:
        raise BadInput(f"model.kind: {kind} needs classes, but the labels are numbers; use linear or mlp")
    if kind == "linear" and shape.classification:
        raise BadInput("model.kind: linear needs numbers as labels, but these are classes; use logistic")
    target = plugins.find("model.kind", kind, MODELS)
    factory = plugins.bind("model.kind", target, scenario.model, **shape.arguments())
    seed = int(generator(scenario.seed, Purpose.INITIAL_MODEL).integers(2**63))
    with nullcontext() if callable(MODELS.get(kind)) else user_calls.calling_with_seed("model.kind", seed):
        model = plugins.call_as_seeded("model.kind", factory)
        if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
            from airloom_core.learning.pytorch.model import TorchModel

            model = TorchModel(model, shape, scenario.model, _is_lossy(scenario))
            if USES_OWN_LOOP.holds(scenario):
                model.use_own_loop(scenario.training)
    return _expect("model.kind", model, Model)  # type: ignore[no-any-return]


def initial_weights(model: Model, seed: int) -> Float32Array:
    try:
        with user_calls.calling("model.kind", model, seed):
            weights = np.asarray(model.initial(generator(seed, Purpose.INITIAL_MODEL)), np.float32)
    except MemoryError:
        raise BadInput(
            f"model.kind: the weights do not fit in memory; a model may have {MAX_PARAMETERS:,} at most"
        ) from None
    if weights.ndim != 1 or not 0 < weights.size <= MAX_PARAMETERS:
        raise BadInput(
            f"model.kind: the weights have shape {weights.shape}; "
            f"they must be one flat vector of at most {MAX_PARAMETERS:,} values"
        )
    return weights


def cycles_per_sample(model: Model) -> float:
    """The CPU cycles of one sample in one step, in proportion to the model's operations."""
    count = plugins.call("model.kind", functools.partial(model.multiply_adds))
    if not (isinstance(count, Real) and 0 < float(count) < math.inf):
        raise BadInput(f"model.kind: multiply_adds must give a positive number, not {count!r}")
    return _REFERENCE_CYCLES * float(count) / _REFERENCE_MULTIPLY_ADDS


def work_is_known(model: Model, algorithm: FedAvg) -> bool:
    """Whether devices process exactly the samples that `model.samples_processed` gives for their orders."""
    has_own_loop = getattr(model, "own_loop", None) is not None
    return user_calls.is_built_in(model) and user_calls.is_built_in(algorithm) and not has_own_loop


def build_algorithm(scenario: Scenario) -> FedAvg:
    key = "training.algorithm"
    training = scenario.training
    algorithm = plugins.build(key, training.algorithm, ALGORITHMS, training, lossy=_is_lossy(scenario))
    attributes.note_as_built(_expect(key, algorithm, FedAvg))
    return algorithm  # type: ignore[no-any-return]


def build_compressor(scenario: Scenario) -> Compressor | None:
    key = "compression.method"
    compression = scenario.compression
    if compression.method == "none":
        return None
    built: Compressor = _expect(
        key, plugins.build(key, compression.method, COMPRESSORS, compression), Compressor
    )
    return built if user_calls.is_built_in(built) else SeededCompressor(built, scenario.seed)


def _is_lossy(scenario: Scenario) -> bool:
    """Whether the AP gets anything but the very updates that devices made."""
    changed = scenario.compression.method != "none" or scenario.privacy.clip is not None
    return changed or Feature.BITS not in build_link(scenario).gives


def _expect(key: str, built: object, kind: type) -> Any:
    if not isinstance(built, kind):
        other = " or of torch.nn.Module" * (kind is Model)
        raise BadInput(f"{key}: this must be a subclass of airloom.{kind.__name__}{other}")
    return built
