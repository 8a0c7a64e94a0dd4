"""A reflecting surface that helps a sum over the air: airloom run scenario.toml

Device k's channel is h_k = direct_k + H·diag(r_k)·θ with |θ_l| = 1, as in Liu, Yuan and Zhang, "Reconfigurable
Intelligent Surface Enabled Federated Learning", 2021. Only the channels are new here. The transceiver, the noise,
the airtime and the energy are those of `aircomp`.
"""

import numpy as np

import airloom


class Surface(airloom.AircompLink):
    """The path by way of one element has `element_gain_db` against the mean direct path, and a random phase."""

    def __init__(self, elements=64, element_gain_db=-30.0, direct_path=True):
        self.elements, self.direct_path = elements, direct_path
        self.element_amplitude = 10 ** (element_gain_db / 20)

    def channels(self, uploads, transfers, time_s):
        direct, estimate = (self.direct_path * each for each in super().channels(uploads, transfers, time_s))
        senders, antennas = direct.shape
        amplitude = self.element_amplitude * np.sqrt(uploads.air.gain(transfers, time_s))
        to_surface = amplitude[:, None] * random_phases(uploads.rng, senders, self.elements)
        to_station = random_phases(uploads.rng, antennas, self.elements)
        paths = to_surface[:, None, :] * to_station  # senders × antennas × elements

        # A device with a large update needs a strong channel. One with nothing to say needs none.
        wanted = (uploads.weight * uploads.scale)[uploads.devices.searchsorted(transfers["device"])]
        phases = best_phases(estimate, paths, wanted, uploads.rng)
        reflected = paths @ phases
        uploads.log["reflected_gain"] = np.mean(np.abs(reflected) ** 2)  # a column of rounds.csv
        return direct + reflected, estimate + reflected


def random_phases(rng, *shape):
    return np.exp(2j * np.pi * rng.random(shape))


def best_phases(direct, paths, wanted, rng):
    """Raise the weakest device's gain. Each step pulls the phases towards those that suit that device best."""
    phases, pull = np.ones(paths.shape[2], complex), np.zeros(paths.shape[2], complex)
    if not (needy := wanted > 0).any():
        return phases
    direct, paths = direct[needy] / wanted[needy, None], paths[needy] / wanted[needy, None, None]
    for _ in range(3):  # the combiner and the phases take turns
        combiner = airloom.max_min_combiner(direct + paths @ phases, rng).conj()
        combined_direct, combined_paths = direct @ combiner, combiner @ paths
        for _ in range(100):
            heard = combined_direct + combined_paths @ phases
            weakest = np.abs(heard).argmin()
            pull += combined_paths[weakest].conj() * np.exp(1j * np.angle(heard[weakest]))
            phases = np.exp(1j * np.angle(pull))
    return phases
