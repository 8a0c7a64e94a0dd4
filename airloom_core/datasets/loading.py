"""From a scenario to its data set."""

from dataclasses import replace

import numpy as np

from airloom_core.datasets import named
from airloom_core.datasets.dataset import Dataset
from airloom_core.datasets.partition import dealing, leaves_owners_out
from airloom_core.datasets.samples import Samples
from airloom_core.datasets.splits import training_rows
from airloom_core.errors import BadInput
from airloom_core.scenario.schema import Scenario


def fetch(scenario: Scenario) -> None:
    """Check that the data is there, downloading it if need be, before any node starts."""
    data = scenario.data
    for key in ("path", "test_path", "label_path", "test_label_path"):
        if (path := getattr(data, key)) and not path.exists():
            raise BadInput(f"data.{key}: there is no file or folder {path}; check the path")
    if data.name in ("mnist", "fashion-mnist"):
        named.fetch_mnist(data.name)
    elif data.name in ("femnist", "cifar10"):
        _named(scenario)  # parsed here, so that no node waits for it


def load(scenario: Scenario) -> Dataset:
    """The scenario's data set: the same bits on every node."""
    if scenario.flower.client:  # the clients hold the data; a blank row stands for that of each
        blank = Samples(
            np.zeros((scenario.devices.count, 1), np.float32), np.zeros(scenario.devices.count, np.int64)
        )
        return Dataset(blank, blank, classes=("unknown",))
    fetch(scenario)
    data = scenario.data
    if data.path:
        from airloom_core.datasets.own import load_own

        try:
            dataset = load_own(data.path, scenario)
        except MemoryError:
            raise BadInput(f"{data.path}: the data does not fit in memory; use a part of it") from None
    elif data.source:
        from airloom_core.datasets.user_source import load_source

        dataset = load_source(scenario)
    else:
        dataset = _with_validation(_named(scenario), scenario)
    return replace(dataset, notes=dataset.notes + _owner_notes(dataset, scenario))


def _named(scenario: Scenario) -> Dataset:
    name = scenario.data.name or "digits"
    if name == "femnist":
        from airloom_core.datasets.femnist import femnist

        return femnist()
    if name == "cifar10":
        from airloom_core.datasets.cifar import cifar10

        return cifar10()
    if name == "synthetic":
        return named.synthetic(scenario.seed, scenario.devices.count)
    return named.digits() if name == "digits" else named.mnist(name)


def _with_validation(dataset: Dataset, scenario: Scenario) -> Dataset:
    kept = training_rows(len(dataset.train), scenario)
    if kept == len(dataset.train):
        return dataset
    return replace(
        dataset,
        train=dataset.train.take(slice(kept)),
        validation=dataset.train.take(slice(kept, None)),
        owners=None if dataset.owners is None else dataset.owners[:kept],
        validation_owners=None if dataset.owners is None else dataset.owners[kept:],
    )


def _owner_notes(dataset: Dataset, scenario: Scenario) -> tuple[str, ...]:
    if dealing(dataset, scenario.data) != "natural" or dataset.owners is None:
        return ()
    owners = len(np.unique(dataset.owners))
    devices = scenario.devices.count - scenario.devices.external
    if owners == devices:
        return ()
    if owners < devices:
        rule = "the largest owners are split over several devices"
    elif leaves_owners_out(scenario.data):
        rule = "each device is one owner, drawn from the seed, and the others are not trained on"
    else:
        rule = "owners are dealt out whole, several to a device"
    return (f"{owners:,} owners for {devices:,} devices: {rule}.",)
