"""A few images as the AP received them, for the report."""

from pathlib import Path

import numpy as np

from airloom_core.arrays import Float32Array
from airloom_core.formats.folder import replacing
from ap_server.importance.samples import Received

_SIZE = 12


class Gallery:
    """The first samples that were sent again; until there are enough, the first of any kind too."""

    remembers = ("entries",)

    def __init__(self) -> None:
        self.entries: list[tuple[Float32Array, Float32Array, int, int, float, float]] = []

    def offer(self, first: Received, last: Received) -> None:
        if len(self.entries) == _SIZE and last.copies > 1:
            single = next((n for n, entry in enumerate(self.entries) if entry[3] == 1), None)
            if single is not None:
                del self.entries[single]
        if len(self.entries) < _SIZE:
            self.entries.append((first.values, last.values, last.label, last.copies, first.snr, last.snr))

    def save(self, path: Path) -> None:
        if self.entries:
            first, combined, label, copies, first_snr, snr = map(np.array, zip(*self.entries, strict=True))
            with replacing(path) as file:
                np.savez(
                    file,
                    first=first,
                    combined=combined,
                    label=label,
                    copies=copies,
                    first_snr=first_snr,
                    snr=snr,
                )
