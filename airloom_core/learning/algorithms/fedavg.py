"""Federated averaging, which the other algorithms extend.

McMahan et al., "Communication-Efficient Learning of Deep Networks from Decentralized Data", 2017.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from airloom_core.arrays import Array, Float32Array
from airloom_core.datasets.samples import Samples
from airloom_core.learning import metering
from airloom_core.learning.model import LocalWork, Model


@dataclass(frozen=True)
class LocalRound:
    """What a device has in a round."""

    device: int
    model: Model
    shard: Samples
    weights: Float32Array
    """The device's own copy of the broadcast weights."""
    work: LocalWork
    extras: Mapping[str, Array]
    """What the algorithm's `broadcast` gave, and the global "gradient" if gradients are exchanged."""
    state: dict[str, Array]
    """The device's memory between rounds. Changes are taken back if its update is not used."""
    gradient: Float32Array | None
    """The device's own gradient at `weights`, if gradients are exchanged."""

    def charge(self, samples: float) -> None:
        """Count samples that your own arithmetic has processed, without `model` and without `work.batches`."""
        if not 0 <= samples < math.inf:
            raise ValueError(f"charge takes a number of samples from 0 up, not {samples!r}")
        metering.count(samples)


@dataclass(frozen=True)
class GlobalRound:
    """What the AP has at the end of a round in which someone delivered."""

    weights: Float32Array
    update: Float32Array
    """The aggregate of the devices' changes to `weights`."""
    local_steps: float
    """The steps of the devices that delivered; their mean by data-set size, if their orders differed."""
    share_heard: float
    """The share of all samples that belongs to the devices that delivered."""
    number: int = 1
    """The round's number."""


class FedAvg:
    """Subclass this for an algorithm of your own.

    Attributes are the AP's memory, and are checkpointed. Those that `train` reads go out with the model.
    """

    exchanges_gradients = False
    """Whether a round starts with an upload of gradients, which counts as its first local step."""
    normalises_updates = False
    """Whether `step` goes as far for a small update as for a large one, so that more local steps gain little."""
    mixes_models = False
    """With `training.buffer`: whether an update is measured from the present model, and not from its start."""

    def broadcast(self) -> dict[str, Array]:
        """At the AP: what devices need beside the weights."""
        return {}

    def train(self, local: LocalRound) -> Float32Array:
        """On a device: its weights after the round."""
        return local.model.train(local.weights, local.shard, local.work)

    def step(self, round: GlobalRound) -> Float32Array:
        """At the AP: the next global weights."""
        return round.weights + round.update

    def restart(self) -> None:
        """At the AP: a twin has gone back to an earlier model, so forget any momentum that led away from it."""
