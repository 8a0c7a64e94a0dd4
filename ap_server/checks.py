"""Refusing a scenario before any node starts: first by its keys, then by building its world, data and model."""

import functools
from typing import Any

import numpy as np

from airloom_core import own_code, plugins
from airloom_core.datasets.dataset import Dataset
from airloom_core.datasets.held_out import held_out_devices
from airloom_core.datasets.loading import fetch, load
from airloom_core.datasets.partition import dealing, partition
from airloom_core.datasets.samples import Samples
from airloom_core.effect import resolve, with_values
from airloom_core.errors import BadInput
from airloom_core.learning.catalogue import (
    MODELS,
    Shape,
    build_model,
    cycles_per_sample,
    initial_weights,
)
from airloom_core.learning.model import Model
from airloom_core.learning.shape import examples_of
from airloom_core.scenario.schema import Scenario
from airloom_core.world.world import World
from ap_server.control.flight.pilot import Pilot
from ap_server.control.staleness import Staleness
from ap_server.key_checks import check_keys
from ap_server.loops.scorers import Scorers
from ap_server.training_checks import check_training

_UNSCALED = {"data.scaling": "none"}


def check(scenario: Scenario) -> Scenario:
    """Raise `BadInput` for whatever can be known wrong before a run. This downloads any missing data.

    Returns the scenario to run and record, in which unset keys have the values that they take.
    """
    with own_code.importing(scenario):
        check_keys(scenario)
        found = _check_inputs(scenario)
        return with_values(
            resolve(scenario, found), {"data.scaling": found.get("data.scaling", scenario.data.scaling)}
        )


def _check_inputs(scenario: Scenario) -> dict[str, Any]:
    """Build the world, the data and the model. Returns the values that unset keys take from them."""
    world = World(scenario)
    layout = world.layout()
    Pilot(scenario, world)
    if scenario.buffer:
        Staleness(scenario)
    fetch(scenario)
    dataset = load(scenario)
    shards = partition(dataset, scenario)
    if scenario.evaluation.per_device:
        held_out_devices(dataset, shards, scenario)
    held = np.array([len(shard) for shard in shards], np.int64)
    if scenario.training.stop_at_accuracy and not dataset.classification:
        raise BadInput(
            "training.stop_at_accuracy: the labels are numbers, not classes, so there is no accuracy"
        )
    if scenario.loop == "centralized" and not dataset.classification:
        raise BadInput(
            "loop: the centralized loop judges samples by their classes, but the labels are numbers"
        )
    if _has_scaled_ids(scenario, dataset):
        if scenario.data.scaling == "standard":
            raise BadInput(
                'data.scaling: the module looks its input up as ids, which must not be scaled; use "none"'
            )
        return _check_inputs(with_values(scenario, _UNSCALED)) | _UNSCALED
    model = build_model(scenario, Shape.of(dataset))
    if scenario.loop == "federated":
        check_training(scenario, model, examples_of(dataset), held)
    if scenario.model.kind and scenario.model.kind not in MODELS:
        _try_out(model, scenario.seed, examples_of(dataset))
    if scenario.evaluation.metrics and not scenario.flower.client:
        Scorers(scenario, dataset, model, initial_weights(model, scenario.seed))
    return {
        "data.partition": dealing(dataset, scenario.data),
        "model.input_shape": getattr(model, "chosen_input_shape", None),
        "data.validation": len(dataset.validation) if dataset.validation else 0,
        "devices.cycles_per_sample": scenario.devices.cycles_per_sample or cycles_per_sample(model),
        "model.kind": next((name for name, kind in MODELS.items() if type(model) is kind), None),
        "geometry.bs_m": tuple(layout["bs"]),
        "geometry.uav_m": [tuple(place) for place in layout["uavs"]]
        if scenario.uav_count > 1
        else tuple(layout["uav"][:2]),
    }


def _has_scaled_ids(scenario: Scenario, dataset: Dataset) -> bool:
    """Whether the user's file was scaled, though a PyTorch module looks its values up in an embedding."""
    is_scaled = dataset.encoding.centre or dataset.encoding.pixel_scale != 1
    if not (scenario.data.path and is_scaled and ":" in (scenario.model.kind or "")):
        return False
    try:
        model = build_model(scenario, Shape.of(dataset))
        if not getattr(model, "has_embeddings", False):
            return False
    except BadInput:  # perhaps because of the scaling
        pass
    try:
        unscaled = with_values(scenario, _UNSCALED)
        model = build_model(unscaled, Shape.of(load(unscaled)))
    except BadInput:
        return False
    return hasattr(model, "looks_up_ids") and model.looks_up_ids()


def _try_out(model: Model, seed: int, samples: Samples) -> None:
    """Predictions of another shape would be broadcast against the labels, and give a wrong accuracy."""
    predict = functools.partial(model.predict, initial_weights(model, seed), samples.features())
    shape = np.shape(plugins.call("model.kind", predict))
    if shape != samples.labels.shape:
        raise BadInput(
            f"model.kind: predict gave shape {shape} for {len(samples)} rows, not {samples.labels.shape}; "
            "give a class number for each row, or a row of regression targets"
        )
