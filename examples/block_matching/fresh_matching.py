"""Loss-aware block matching that favours devices which were not heard for long."""

import numpy as np
from scipy.optimize import linear_sum_assignment

import airloom


class FreshMatching:
    def __init__(self, max_upload_s: float = 0.5) -> None:
        self.max_upload_s = max_upload_s  # from [control.settings]
        self.waited = np.zeros(1)  # attributes are checkpointed

    def __call__(self, seen: airloom.Observation) -> airloom.Orders:
        heard = seen.last.delivered if seen.last else np.zeros(len(seen.samples), bool)
        self.waited = np.where(heard, 0, self.waited) + 1
        arrives = (1 - seen.block_loss()) * (seen.block_upload_s() <= self.max_upload_s)
        worth = ((seen.samples * self.waited)[:, None] * arrives)[seen.devices]  # devices by blocks
        rows, blocks = linear_sum_assignment(worth, maximize=True)
        useful = worth[rows, blocks] > 0
        return airloom.Orders(devices=seen.devices[rows[useful]], block=blocks[useful])
