"""A scheduler with a memory, which holds the run at each round for which a file `hold-N` lies beside it."""

import time
from pathlib import Path

import numpy as np


class Held:
    def __init__(self):
        self.picked = {}

    def __call__(self, candidates):
        while Path(__file__).with_name(f"hold-{candidates.round}").exists():
            time.sleep(0.05)
        times = np.array([self.picked.get(device, 0) for device in range(len(candidates.samples))])
        chosen = candidates.best(-times)
        self.picked |= {device: int(times[device]) + 1 for device in chosen.tolist()}
        return chosen
