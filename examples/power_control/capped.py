"""A transceiver of your own: inversion that does not wait for the weakest devices."""

import numpy as np

import airloom


def capped_inversion(senders: airloom.Senders, weakest_share: float = 0.3) -> airloom.Design:
    """The weakest devices send at full power and fall short. All others arrive with exactly their amplitude."""
    combiner = airloom.max_min_combiner(senders.channels, senders.rng)
    inverse = senders.amplitudes / (senders.channels @ combiner.conj())
    receive = np.quantile(np.abs(inverse), 1 - weakest_share)
    transmit = inverse / np.maximum(np.abs(inverse), receive)
    return airloom.Design(transmit, combiner, receive)
