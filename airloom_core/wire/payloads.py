"""From one received payload to the values that it stands for."""

import numpy as np

from airloom_core.arrays import Array, Float32Array
from airloom_core.learning.compression.compressor import Compressor
from airloom_core.links.catalogue import KEY
from airloom_core.links.link import Link
from airloom_core.needs import Feature
from airloom_core.user_calls import calling
from airloom_core.wire.medium import is_finite, is_vector


def decode_payload(
    link: Link,
    compressor: Compressor | None,
    payload: list[Array],
    size: int,
    scale: float,
    round: int,
    device: int,
) -> Float32Array | None:
    """None unless it stands for `size` finite values."""
    if compressor:
        try:
            payload = [np.asarray(compressor.expand(payload, size), np.float32)]
        except (ValueError, IndexError):
            return None
    elif payload and Feature.BITS not in link.gives:
        with calling(KEY, link, link.scenario.seed, round=round, device=device):
            payload = [np.asarray(link.decode(payload[0], scale), np.float32)]
    return payload[0] if is_vector(payload, size) and is_finite(payload[0]) else None
