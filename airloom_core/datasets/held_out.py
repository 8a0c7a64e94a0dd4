"""Dealing the held-out rows out to devices, so that each is tested on data like its own."""

import numpy as np

from airloom_core.arrays import IntArray
from airloom_core.datasets.dataset import Dataset
from airloom_core.datasets.partition import dealing
from airloom_core.errors import BadInput
from airloom_core.randomness import Purpose, generator
from airloom_core.scenario.schema import Scenario

NOBODY = -1


def held_out_devices(dataset: Dataset, shards: list[IntArray], scenario: Scenario) -> IntArray:
    """The device of each held-out row, or `NOBODY`. The training rows are not touched.

    The rows of a class go to the devices in proportion to their training rows of that class. Under the `natural`
    partition the same is done with the rows of an owner.
    """
    trained, held = _groups(dataset, scenario)
    rng = generator(scenario.seed, Purpose.HELD_OUT)
    # In a random order of devices, so that none is always the one to lose a row to rounding.
    turns = rng.permutation(len(shards))
    holders = np.repeat(turns, [len(shards[device]) for device in turns])
    groups = trained[np.concatenate([shards[device] for device in turns])]
    holders = holders[np.argsort(groups, kind="stable")]
    size = int(max(groups.max(), held.max())) + 1
    supply, demand = np.bincount(groups, minlength=size), np.bincount(held, minlength=size)

    rows = rng.permutation(len(held))
    rows = rows[np.argsort(held[rows], kind="stable")]
    group = held[rows]
    rank = np.arange(len(rows)) - (np.cumsum(demand) - demand)[group]
    place = (np.cumsum(supply) - supply)[group] + (2 * rank + 1) * supply[group] // (2 * demand[group])
    devices = np.full(len(held), NOBODY)
    devices[rows[supply[group] > 0]] = holders[place[supply[group] > 0]]
    return devices


def _groups(dataset: Dataset, scenario: Scenario) -> tuple[IntArray, IntArray]:
    """The group of each training row, and of each held-out row."""
    split = scenario.evaluation.split
    if not dataset.classification:
        raise BadInput("evaluation.per_device: the labels are numbers, not classes, so there is no accuracy")
    if dealing(dataset, scenario.data) != "natural":
        return dataset.train.labels, dataset.held_out(split).labels
    owners = dataset.test_owners if split == "test" else dataset.validation_owners
    if dataset.owners is None or owners is None:
        raise BadInput(
            "evaluation.per_device: the test rows do not say which of the training data's owners they belong to; "
            'set evaluation.split = "validation", or let the test rows be held out from the training data'
        )
    return dataset.owners, owners


def same_owners(trained: IntArray | None, tested: IntArray | None) -> IntArray | None:
    """`tested`, if it numbers the same owners. LEAF's files list the same users in both splits, or other ones."""
    known = trained is not None and tested is not None and trained.max() == tested.max()
    return tested if known else None
