import zlib

import numpy as np

import airloom
from airloom_core.learning.compression.top_k import TopK


def fixed(seen, **orders):
    return airloom.Orders(**orders)


def adaptive(seen):
    """Uses nearly all that an observation holds, so that any difference between two of them shows in the model."""
    last = seen.last
    scores = seen.snr * seen.rng.random(len(seen.samples)) * (1 + np.abs(seen.xy_m).sum(axis=1))
    if last:
        scores = scores * (1 + np.nan_to_num(last.loss) + last.accuracy + last.duration_s + last.energy_j)
    picked = seen.best(scores, 4)
    return airloom.Orders(
        devices=picked,
        bandwidth_hz=seen.total_bandwidth_hz / 4,
        power_w=seen.max_power_w[picked] / 2,
        cpu_hz=seen.max_cpu_hz[picked] * 0.8,
        local_steps=2 + (seen.battery_j[picked] * 1e6).astype(int) % 5,
        station=seen.gain[:, picked].argmax(axis=0),
        log={"first": picked[0], "note": "=text"},
    )


def tells_what_it_saw(seen):
    last = seen.last
    log = {"snr_db": 10 * np.log10(seen.snr[1])}
    if last:
        log |= {"seen_accuracy": last.accuracy, "seen_s": last.duration_s, "seen_j": last.energy_j.sum()}
        log |= {"seen_loss": last.loss[1], "seen_rms": last.loss_rms[1], "unheard": np.isnan(last.loss).sum()}
    return airloom.Orders(devices=[1], log=log)


def global_draws(seen):
    return airloom.Orders(devices=np.random.choice(seen.devices, 3, replace=False))  # noqa: NPY002


def asks_and_picks_nobody(candidates):
    candidates.update_norms()
    return candidates.devices[:0]


def halved(updates):
    total = next(updates).values
    for update in updates:
        total += update.values
    return total / 2


@airloom.declares(needs=[airloom.Feature.COPIES])
def needs_copies(seen):
    return airloom.Orders()


class TwiceTheSteps(airloom.FedAvg):
    def train(self, local):
        return local.model.train(
            local.model.train(local.weights, local.shard, local.work), local.shard, local.work
        )


def circle(seen, radius_m=300):
    """A flight that asks for more speed than any UAV has."""
    angles = 2 * seen.round + np.arange(len(seen.uav_m))
    return radius_m * np.column_stack([np.cos(angles), np.sin(angles)])


def hinge(staleness, free=1):
    return 1.0 if staleness <= free else 1 / (staleness - free + 1)


def strongest_first(seen):
    return airloom.Orders(devices=seen.best(seen.snr * seen.rng.random(len(seen.snr)), len(seen.devices)))


class Returns(airloom.FedAvg):
    def train(self, local):
        return 2 * local.weights


class PaddedTopK(TopK):
    """Top-k, and up to 99 idle bytes whose number depends on the values, and so on the device's residual."""

    def __init__(self):
        super().__init__(0.1)

    def compress(self, update, rng):
        return [*super().compress(update, rng), np.zeros(zlib.crc32(update) % 100, np.uint8)]

    def expand(self, arrays, size):
        return super().expand(arrays[:-1], size)
