import random
import time

import numpy as np

import airloom


def note_scales(updates, path):
    updates = list(updates)
    np.savetxt(path, [np.sqrt(np.mean(update.values.astype(float) ** 2)) for update in updates])
    return np.average([update.values for update in updates], 0, [update.weight for update in updates])


class Dawdling(airloom.FedAvg):
    """FedAvg whose devices finish in another order every time."""

    def train(self, local):
        time.sleep(random.SystemRandom().uniform(0, 0.02))
        return super().train(local)
