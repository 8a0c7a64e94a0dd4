"""Matching devices to resource blocks so that the fewest samples are lost, and the baselines of that method.

Chen et al., "A Joint Learning and Communications Framework for Federated Learning over Wireless Networks", 2021.
The formulas follow the authors' code.
"""

import math
import time

import numpy as np

from airloom_core.arrays import BoolArray, FloatArray, IntArray
from airloom_core.needs import Feature, declares
from ap_server.control.observation import Observation
from ap_server.engine.orders import Orders

_HALVINGS = 40
_WEAKEST_SHARE = 1e-9
"""The search for a power that meets the energy limit goes no lower than this share of a device's full power."""


def pair_weights(samples: IntArray | FloatArray, loss: FloatArray, feasible: BoolArray) -> FloatArray:
    """(devices, blocks): D·(q − 1) where a pair meets the limits, and else 0."""
    return np.asarray(samples[:, None] * (loss - 1) * feasible)


def least_weight_matching(weights: FloatArray) -> tuple[IntArray, IntArray]:
    """The matched rows and their columns, without the pairs of weight 0."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(weights)
    useful = weights[rows, columns] < 0
    return rows[useful], columns[useful]


class _Pairs:
    """Each available device on each block, at the highest power that its energy limit allows."""

    def __init__(self, seen: Observation, max_delay_s: float | None, max_energy_j: float | None) -> None:
        self._seen = seen
        self._began = time.perf_counter()
        computing_j = seen.kappa * seen.cycles() * seen.max_cpu_hz**2
        radio_j = (np.minimum(max_energy_j or math.inf, seen.battery_j) - computing_j)[:, None]
        power_w = _highest_power_w(seen, radio_j)
        upload_s = seen.block_upload_s(power_w)
        in_time = seen.compute_s()[:, None] + upload_s <= (max_delay_s or math.inf)
        self.feasible = (in_time & (power_w * upload_s <= radio_j))[seen.devices]
        self.power_w = power_w[seen.devices]
        self.loss = seen.block_loss(power_w)[seen.devices]
        self.samples = seen.samples[seen.devices]

    def best(self, samples: IntArray | FloatArray) -> tuple[IntArray, IntArray]:
        return least_weight_matching(pair_weights(samples, self.loss, self.feasible))

    def at_random(self, rows: IntArray) -> Orders:
        """A device sits out if it cannot meet the limits on the block that it draws."""
        blocks = self._seen.rng.permutation(self.loss.shape[1])[: len(rows)]
        sending = self.feasible[rows, blocks]
        return self.orders(rows[sending], blocks[sending])

    def orders(self, rows: IntArray, blocks: IntArray) -> Orders:
        expected = float(self.samples[rows] @ (1 - self.loss[rows, blocks]))
        return Orders(
            devices=self._seen.devices[rows],
            block=blocks,
            power_w=self.power_w[rows, blocks],
            log={"expected_samples": expected, "solver_wall_time_s": time.perf_counter() - self._began},
        )


def _highest_power_w(seen: Observation, radio_j: FloatArray) -> FloatArray:
    """(devices, blocks). An upload's energy rises with its power, and its loss falls."""
    full_w = np.repeat(seen.max_power_w[:, None], len(seen.interference_w), axis=1)
    affordable = full_w * seen.block_upload_s() <= radio_j
    if affordable[seen.devices].all():
        return full_w
    low_w = full_w * _WEAKEST_SHARE
    high_w = full_w
    for _ in range(_HALVINGS):
        middle_w = np.sqrt(low_w * high_w)
        fits = middle_w * seen.block_upload_s(middle_w) <= radio_j
        low_w, high_w = np.where(fits, middle_w, low_w), np.where(fits, high_w, middle_w)
    return np.where(affordable, full_w, low_w)


@declares(needs=[Feature.RESOURCE_BLOCKS])
def matching(seen: Observation, max_delay_s: float | None, max_energy_j: float | None) -> Orders:
    """The devices and blocks under which the most samples' updates are expected to arrive."""
    pairs = _Pairs(seen, max_delay_s, max_energy_j)
    return pairs.orders(*pairs.best(pairs.samples))


@declares(needs=[Feature.RESOURCE_BLOCKS])
def random_blocks(seen: Observation, max_delay_s: float | None, max_energy_j: float | None) -> Orders:
    """Baseline a: the devices that the matching picks, on random blocks."""
    pairs = _Pairs(seen, max_delay_s, max_energy_j)
    return pairs.at_random(pairs.best(pairs.samples)[0])


@declares(needs=[Feature.RESOURCE_BLOCKS])
def random_pairs(seen: Observation, max_delay_s: float | None, max_energy_j: float | None) -> Orders:
    """Baseline b: random devices on random blocks."""
    pairs = _Pairs(seen, max_delay_s, max_energy_j)
    return pairs.at_random(seen.rng.permutation(len(seen.devices))[: len(seen.interference_w)])


@declares(needs=[Feature.RESOURCE_BLOCKS])
def least_loss(seen: Observation, max_delay_s: float | None, max_energy_j: float | None) -> Orders:
    """Baseline c: the matching under which the fewest uploads are lost, whatever their devices' data."""
    pairs = _Pairs(seen, max_delay_s, max_energy_j)
    return pairs.orders(*pairs.best(np.ones(len(seen.devices))))
