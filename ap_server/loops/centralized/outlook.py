"""Every device's channel in the coming blocks, worked out in one go. That is faster, and changes no result."""

import numpy as np

from airloom_core.arrays import Array, FloatArray, IntArray
from airloom_core.links.analog import AnalogLink
from airloom_core.links.ideal import IdealLink
from airloom_core.rows import new_grants
from airloom_core.user_calls import is_built_in
from ap_server.engine.context import Context

_BLOCKS = 128
"""At least as many as are ever granted at once."""
_MOST_DEVICES = 100


def can_look_ahead(context: Context) -> bool:
    """Whether a block's channel does not depend on its time, and devices are few."""
    return context.air.ignores_time and len(context.samples) <= _MOST_DEVICES and is_built_in(context.link)


def carry(context: Context, transfers: Array) -> Array:
    """Fill in what the channel does to copies of samples, and give their grants."""
    link, values = context.link, context.dataset.features
    assert isinstance(link, AnalogLink | IdealLink)
    link.carry(context.air, 0, values, transfers)
    columns = {name: transfers[name] for name in ("station", "slot", "gain")}
    inverse_variance = np.where(transfers["status"], np.inf, transfers["inverse_variance"])
    return new_grants(transfers["device"], values=values, inverse_variance=inverse_variance, **columns)


class Outlook:
    """`plain` has a transfer for each device, with its station, power and band."""

    def __init__(self, context: Context, plain: Array) -> None:
        self._context = context
        self._count = len(plain)
        self._plain = plain.take(np.tile(np.arange(len(plain)), _BLOCKS))
        self._plain["start_s"] = 0.0
        self._first = -_BLOCKS
        self._fades: FloatArray | None = None
        self._snr: FloatArray | None = None

    def is_for(self, stations: IntArray) -> bool:
        return bool((self._plain["station"][: self._count] == stations).all())

    def fades(self, block: int) -> FloatArray:
        row = self._row_of(block)
        if self._fades is None:
            self._fades = self._context.air.fade(self._transfers, 0, 0.0)[0]
        return self._fades[row : row + self._count].copy()

    def snr(self, block: int) -> FloatArray:
        row = self._row_of(block)
        link = self._context.link
        if self._snr is None:
            assert isinstance(link, AnalogLink)
            self._snr = link.snr_at_ap(self._context.air, 0, self._transfers, 0.0)
        return self._snr[row : row + self._count]

    def take(self, devices: IntArray, first_block: int) -> tuple[Array, Array]:
        """The transfers and the grants of consecutive blocks for these devices."""
        first = self._row_of(first_block, len(devices))
        rows = devices + np.arange(first, first + len(devices) * self._count, self._count)
        return self._transfers.take(rows), self._grants.take(rows)

    def _row_of(self, block: int, count: int = 1) -> int:
        """Where device 0 is in this block, once it and the next are worked out."""
        if not self._first <= block <= self._first + _BLOCKS - count:
            self._first = block
            self._transfers = self._plain.take(np.arange(len(self._plain)))
            blocks = np.repeat(block + np.arange(_BLOCKS), self._count)
            self._transfers["slot"] = self._transfers["block"] = blocks
            self._grants = carry(self._context, self._transfers)
            self._fades = self._snr = None
        return (block - self._first) * self._count
