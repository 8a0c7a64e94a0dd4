"""What the AP expects a federated round to take of each device, before the device has reported."""

import numpy as np
from numpy.typing import ArrayLike

from airloom_core.arrays import IntArray
from airloom_core.learning.algorithms.fedavg import FedAvg
from airloom_core.learning.catalogue import COMPRESSORS, build_compressor, work_is_known
from airloom_core.learning.local_work import local_steps
from airloom_core.learning.model import ordered_samples
from airloom_core.needs import Feature
from airloom_core.randomness import Purpose, generator
from ap_server.engine.context import Context


class Workload:
    def __init__(self, context: Context, algorithm: FedAvg, values: int) -> None:
        scenario, self._model, self._samples = context.scenario, context.model, context.samples
        self._batch_size = scenario.training.batch_size
        self._by_epochs = scenario.training.local_epochs is not None
        self.values = values
        self.exchanges_gradients = algorithm.exchanges_gradients
        self.compressor = compressor = build_compressor(scenario)
        self.bits = {"gradient": 32 * values * self.exchanges_gradients, "update": 32 * values}
        own_compressor = compressor and scenario.compression.method not in COMPRESSORS
        bits_are_planned_on = scenario.is_twin or scenario.control.policy
        if compressor and (bits_are_planned_on or not own_compressor):
            rng = generator(scenario.seed, Purpose.COMPRESSION)
            arrays = compressor.compress(rng.standard_normal(values, np.float32), rng)
            self.bits["update"] = 8 * sum(np.asarray(array).nbytes for array in arrays)
        sizes_vary = bool(scenario.faults.garbage_devices or own_compressor)
        self.learns_sizes = bool(scenario.flower.client)
        """Whether the samples that a device reports to have processed are also its data-set size."""
        self.is_certain = (
            work_is_known(context.model, algorithm)
            and not scenario.devices.external
            and not (sizes_vary and Feature.BITS in context.link.gives)
        )
        """Whether no report can differ from what is expected."""
        self.local_steps = local_steps(scenario, self._samples)
        """The steps of each device, unless its orders say otherwise."""
        everyone = np.arange(len(self._samples))
        two, one = (self._model.samples_processed(self._samples, steps, self._batch_size) for steps in (2, 1))
        self.samples_per_step = np.broadcast_to(two - one, everyone.shape).astype(np.int64)
        self.samples_per_round = self.samples("update", everyone, self.local_steps)
        self.samples_per_round += self._samples * self.exchanges_gradients

    def samples(self, payload: str, devices: IntArray, steps: ArrayLike) -> IntArray:
        """How many each of `devices` processes for a payload. A gradient counts as the first of the steps."""
        held = self._samples[devices]
        if payload == "gradient":
            return held
        steps = np.broadcast_to(steps, held.shape) - self.exchanges_gradients
        samples = np.zeros(len(held), np.int64)
        for count in set(steps.tolist()):
            samples[steps == count] = ordered_samples(
                self._model, held[steps == count], count, self._batch_size, self._by_epochs
            )
        return samples
