"""Users' code for the tests of transceivers, links and privacy."""

from pathlib import Path

import numpy as np

import airloom


def known_update(device, size):
    """Independent between devices, with a root mean square of 1."""
    values = np.random.default_rng(device).standard_normal(size)
    return values / np.sqrt(np.mean(values**2))


class Known(airloom.FedAvg):
    """Devices send known updates, and the model becomes what the AP received. `shrink` acts each round."""

    def __init__(self, size=1.0, shrink=1.0):
        self.size, self.shrink = size, shrink

    def train(self, local):
        return local.weights + self.size * known_update(local.device, local.weights.size)

    def step(self, round):
        self.size *= self.shrink
        return round.update


class Telling(airloom.FedAvg):
    """Device 0 diverges, and the amount of work follows the data."""

    def train(self, local):
        local.charge(1000 * float(local.shard.labels.sum()))
        return super().train(local) * (np.nan if local.device == 0 else 1)


class FailsOnce(airloom.FedAvg):
    """While `marker` exists, the third step raises."""

    def __init__(self, marker):
        self.marker, self.steps = Path(marker), 0

    def step(self, round):
        self.steps += 1
        if self.steps == 3 and self.marker.exists():
            raise ZeroDivisionError("a bug of the user's")
        return super().step(round)


def power_shares(seen, shares):
    return airloom.Orders(devices=seen.devices, power_w=seen.max_power_w * shares)


def half_power(seen):
    return airloom.Orders(devices=seen.best(seen.snr, 6), power_w=0.05, log={"mean_snr": seen.mean_snr[0]})


def watching(seen):
    seen_losses = 0 if seen.last is None else np.isfinite([seen.last.loss, seen.last.loss_rms]).sum()
    return airloom.Orders(log={"losses": seen_losses})


def full_power(senders, boost=1.0, silent=()):
    """Nobody aligns: all send at full power, and the receiver only averages."""
    transmit = boost * ~np.isin(senders.devices, silent)
    return transmit, [1], 1 / np.abs(senders.channels).sum()


def wrong_shape(senders):
    return np.ones(2), [1], 1


class Fading:
    """A transceiver that remembers: it backs off a little more each round."""

    def __init__(self):
        self.share = 1.0

    def __call__(self, senders):
        self.share *= 0.8
        inverse = senders.amplitudes / senders.channels[:, 0]
        receive = np.abs(inverse).max() / self.share
        return airloom.Design(inverse / receive, np.ones(1), receive)


class Repeating(airloom.Link):
    """From scratch: each device sends on its own band, and repeats its values more often as the rounds pass."""

    def __init__(self):
        self.repeats = 0

    def plan(self, uploads):
        self.repeats += 1
        transfers, air = uploads.transfers(), uploads.air
        transfers["start_s"] = uploads.own_starts_s()
        _, estimate = air.channels(transfers, uploads.round, transfers["start_s"])
        noise_w = air.noise_w_per_hz * transfers["bandwidth_hz"]
        snr = 2 * transfers["power_w"] * np.sum(np.abs(estimate) ** 2, axis=1) / noise_w
        transfers["snr"] = transfers["inverse_variance"] = self.repeats * snr
        transfers["airtime_s"] = self.repeats * uploads.values / transfers["bandwidth_hz"]
        transfers["delay_s"] = air.delay_s(transfers, uploads.round, transfers["start_s"])
        uploads.log["draw"] = uploads.rng.random()
        return transfers
