"""What `airloom.Env` shows, orders and rewards unless it is told otherwise: the task of scheduling."""

import math
from typing import Any

import numpy as np

from airloom_core.arrays import Float32Array, FloatArray
from airloom_core.errors import BadInput
from airloom_core.scenario.schema import Scenario
from ap_server.control.controller import DEFAULT_ROUNDS
from ap_server.control.observation import Observation
from ap_server.engine.orders import Orders

_FOR_EACH_DEVICE, _FOR_THE_RUN = 8, 2


def feature_count(devices: int) -> int:
    return _FOR_EACH_DEVICE * devices + _FOR_THE_RUN


def features(seen: Observation, scenario: Scenario) -> Float32Array:
    """Numbers from 0 to 1: a stretch with an entry for every device for each feature, and then two of the run."""
    last = seen.last
    nobody = np.zeros(len(seen.samples))
    available = nobody.copy()
    available[seen.devices] = 1
    with np.errstate(all="ignore"):
        upload_s = seen.upload_s(seen.total_bandwidth_hz / (max(seen.count, 1) if seen.divides_band else 1))
        round_j = seen.kappa * seen.cycles() * seen.max_cpu_hz**2 + seen.max_power_w * upload_s
        stretches = [
            available,
            _squashed(seen.samples, seen.samples.mean()),
            _squashed(compute_s := seen.compute_s(), compute_s.mean()),
            (np.log10(seen.mean_snr) + 2) / 8,  # −20 to 60 dB
            (np.log10(seen.snr) + 2) / 8,
            np.where(np.isinf(seen.battery_j), 1, _squashed(seen.battery_j, 10 * round_j)),
            last.delivered if last else nobody,
            _squashed(last.loss, 1) if last else nobody,
            [_fraction_done(seen, scenario), last.accuracy if last else 0],
        ]
    return np.fmin(np.fmax(np.concatenate(stretches), 0), 1).astype(np.float32)  # NaN becomes 0


def _squashed(values: Any, middle: Any) -> FloatArray:
    return np.asarray(values / (values + middle))


def _fraction_done(seen: Observation, scenario: Scenario) -> float:
    rounds = scenario.training.rounds or (math.inf if scenario.is_twin else DEFAULT_ROUNDS)
    time_s = scenario.twin.deadline_s or scenario.training.stop_at_time_s or math.inf
    return max((seen.round - 1) / rounds, seen.time_s / time_s)


def pick_highest(action: Any, seen: Observation) -> Orders:
    """The action is a score for each device, and the `seen.count` best of those available send."""
    scores = np.asarray(action, float)
    if scores.shape != seen.samples.shape or np.isnan(scores).any():
        raise BadInput(
            f"the action must be a number for each of {len(seen.samples)} devices, but is {action!r:.80}"
        )
    return Orders(seen.best(scores))


def gain_in_accuracy(seen: Observation, after: Observation) -> float:
    """An episode's rewards add up to its last accuracy. For regression, they add up to minus its last loss."""
    return _score(after) - _score(seen)


def _score(seen: Observation) -> float:
    if seen.last is None or math.isnan(seen.last.held_out_loss):
        return 0.0
    return -seen.last.held_out_loss if math.isnan(seen.last.accuracy) else seen.last.accuracy
