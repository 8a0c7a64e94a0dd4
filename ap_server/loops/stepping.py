"""Aggregating the updates that arrive, and stepping the global model by them."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from airloom_core.arrays import Float32Array, FloatArray, IntArray
from airloom_core.errors import RunFailed
from airloom_core.learning.algorithms.fedavg import FedAvg, GlobalRound
from airloom_core.user_calls import calling, is_built_in, paused
from ap_server.control.policies import build_aggregator
from ap_server.engine.context import Context
from ap_server.engine.decoding import Update
from ap_server.loops.loop import diverged


class GlobalStepper:
    def __init__(self, context: Context, algorithm: FedAvg) -> None:
        self._context = context
        self._seed = context.scenario.seed
        self._algorithm = algorithm
        self.aggregator = build_aggregator(context.scenario)

    def aggregate(self, updates: Iterator[Update], round: int, size: int) -> Float32Array | None:
        """None if there are no updates. All of them are read, even if the rule stops early."""
        if (first := next(updates, None)) is None:
            return None
        given = chain([first], updates)
        del first
        with calling("aggregation.rule", self.aggregator, self._seed, round=round):
            update = self.aggregator(given if is_built_in(self.aggregator) else _own_copies(given))
        for _ in updates:
            pass
        return _as_model("aggregation.rule", update, size)

    def step(
        self, weights: Float32Array, update: Float32Array, round: int, contributors: IntArray, steps: IntArray
    ) -> Float32Array:
        """The next global weights. `steps` has the local steps of each of `contributors`."""
        samples = self._context.samples
        alike = len(set(steps.tolist())) < 2
        mean_steps = (
            int(steps.max(initial=0)) if alike else float(np.average(steps, weights=samples[contributors]))
        )
        share_heard = float(samples[contributors].sum() / samples.sum())
        known = GlobalRound(weights.copy(), update, mean_steps, share_heard, round)
        with calling("training.algorithm", self._algorithm, self._seed, round=round, block=1):
            stepped = _as_model("training.algorithm", self._algorithm.step(known), len(weights))
        if buffers := self._context.model.buffers:  # statistics are averaged, whatever the AP's optimiser
            stepped = np.concatenate([stepped[:-buffers], weights[-buffers:] + update[-buffers:]])
        if not np.isfinite(stepped).all():
            raise diverged(round, "its weights are not finite")
        return stepped

    def restart(self, round: int) -> None:
        with calling("training.algorithm", self._algorithm, self._seed, round=round, block=2):
            self._algorithm.restart()


def drift(
    models: Mapping[int, Float32Array],
    versions: IntArray,
    shares: FloatArray,
    weights: Float32Array,
    count: int,
) -> Float32Array:
    """What turns a mean change from the devices' own `models` into their mean distance from `weights`.

    Only the last `count` values get it. Statistics always need it: stale changes that add up overshoot, and can take a
    variance below 0.
    """
    moved = np.zeros_like(weights)
    for version, share in zip(versions.tolist(), shares.tolist(), strict=True) if count else ():
        moved[-count:] += share * (models[version][-count:] - weights[-count:])
    return moved


def _own_copies(updates: Iterator[Update]) -> Iterator[Update]:
    """For a user's rule, which may change the arrays, and must not hold up other threads while it waits."""
    while True:
        with paused():
            update = next(updates, None)
        if update is None:
            return
        yield update if update.values.flags.writeable else update._replace(values=update.values.copy())


def _as_model(key: str, values: Any, size: int) -> Float32Array:
    if np.shape(values) != (size,):
        raise RunFailed(f"{key} returned shape {np.shape(values)}, but the weights have {(size,)}")
    return np.asarray(values, np.float32)
