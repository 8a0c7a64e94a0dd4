"""The privacy that each device has spent.

Every release is a Gaussian mechanism. With μ its sensitivity over its noise's deviation, a series of them is exactly
one Gaussian mechanism whose μ² is the sum of theirs (Dong, Roth and Su, "Gaussian Differential Privacy", 2022).
"""

import math

import numpy as np

from airloom_core.formats.records import RoundRow
from airloom_core.learning.privacy import public_scale
from airloom_core.scenario.privacy import Privacy
from ap_server.engine.timeline import Timeline

_MOST_MU = 1e9
"""Beyond this the noise is lost in the rounding of the values."""


class Accountant:
    """The AP knows who takes part, so nothing is gained from sampling the devices."""

    remembers = ("mu_squared",)

    def __init__(self, privacy: Privacy, devices: int, values: int, counts_noise: bool) -> None:
        assert privacy.clip
        self._privacy, self._counts_noise = privacy, counts_noise
        self._signal_power = (public_scale(privacy, values) / privacy.clip) ** 2
        self.mu_squared = np.zeros(devices)

    def record(self, timeline: Timeline, row: RoundRow) -> None:
        self._charge(timeline)
        row.epsilon = self.epsilon()
        if self._counts_noise:  # it would tell of the very noise that protects the devices
            row.logged.pop("sum_error", None)

    def _charge(self, timeline: Timeline) -> None:
        """Charge each device that began to send in this round, or that reported on its noisy update."""
        transfers = timeline.all_transfers()
        count = len(self.mu_squared)
        sent = transfers[~np.isnan(transfers["start_s"])]
        snr = np.zeros(count)
        if self._counts_noise:  # the reports are then the same whatever the data
            np.add.at(snr, sent["device"], sent["best_snr"])
        else:
            snr[sent["device"]] = snr[timeline.reported] = math.inf
        with np.errstate(divide="ignore"):
            self.mu_squared += 1 / (self._privacy.noise_multiplier**2 + self._signal_power / snr)

    def epsilon(self) -> float | None:
        """The ε of the device that has spent most. None if there is no noise that counts."""
        if not (self._counts_noise or self._privacy.noise_multiplier):
            return None
        from dp_accounting import get_epsilon_gaussian  # it takes a second to import

        if (mu := math.sqrt(self.mu_squared.max())) > _MOST_MU:
            return None
        return float(get_epsilon_gaussian(1 / mu, self._privacy.delta)) if mu else 0.0

    def notes(self) -> list[str]:
        if self.epsilon() is not None:
            return []
        return ["updates were clipped, but no noise that counts protects them; set privacy.noise_multiplier"]
