"""The model that each device works from: the AP's broadcast, as the downlink leaves it."""

import math

from airloom_core.arrays import Float32Array
from airloom_core.channel.analog import add_noise
from airloom_core.randomness import Purpose, generator
from airloom_core.rows import NONE, Grant
from airloom_core.wire import airloom_pb2 as pb
from airloom_core.wire.tensors import read_tensor


class Broadcast:
    """A device that missed the broadcast has an older model. The AP keeps those, once for all devices."""

    def __init__(self, task: pb.Task, seed: int, buffers: int) -> None:
        self._seed, self._buffers = seed, buffers
        self._models = {version: read_tensor(tensor) for version, tensor in task.older_weights.items()}
        self._models[NONE] = read_tensor(task.weights)
        self.values = len(self._models[NONE])

    def received(self, grant: Grant) -> Float32Array:
        weights = self._models[grant.older_version]
        if grant.downlink_snr == math.inf:
            return weights
        # The model goes down at unit power. Statistics, such as variances, go on the side channel.
        trained = len(weights) - self._buffers
        noisy = weights.copy()
        power = float(weights[:trained] @ weights[:trained]) / trained
        if power:
            rng = generator(self._seed, Purpose.DOWNLINK_NOISE, grant.device, grant.round)
            noisy[:trained] = add_noise(weights[:trained], grant.downlink_snr / power, rng)
        return noisy
