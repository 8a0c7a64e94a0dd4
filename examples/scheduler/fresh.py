"""A scheduler that weighs a good channel against the time since a device last took part."""

import numpy as np

import airloom


class FreshAndStrong:
    def __init__(self, patience: float = 2.0) -> None:
        self.patience = patience  # from [scheduling.settings]
        self.last_round: dict[int, int] = {}  # attributes are checkpointed

    def __call__(self, candidates: airloom.Candidates) -> np.ndarray:
        everyone = range(len(candidates.samples))
        waited = np.array([candidates.round - self.last_round.get(device, 0) for device in everyone])
        chosen = candidates.best(np.log2(1 + candidates.mean_snr) * waited ** (1 / self.patience))
        self.last_round |= dict.fromkeys(chosen.tolist(), candidates.round)
        return chosen
