"""The allocation stage: asking `allocation.policy` for a round's blocks, and turning them into bands or time slots."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NoReturn

import numpy as np

from airloom_core.arrays import BoolArray, FloatArray, IntArray
from airloom_core.errors import BadInput, RunFailed
from airloom_core.links.analog import AnalogLink
from airloom_core.links.transfers import Uploads
from airloom_core.randomness import Purpose, generator
from airloom_core.user_calls import calling
from ap_server.control.policies import build_block_policy
from ap_server.engine.context import Context
from ap_server.engine.orders import Orders
from ap_server.engine.phase import Phase
from ap_server.importance.blocks import NOBODY, Allocation, Blocks

_KEY = "allocation.policy"


@dataclass
class _Served:
    """Which devices have ever been scheduled, and which have had a block."""

    asked: BoolArray
    given: BoolArray


def _analog_only(*_: object) -> NoReturn:
    raise BadInput(f'{_KEY}: snr and scales belong to time slots; they need channel.uplink = "analog"')


class Allocator:
    def __init__(self, context: Context) -> None:
        self._context = context
        scenario = context.scenario
        self.policy = build_block_policy(scenario)
        self._blocks = scenario.allocation.blocks or scenario.devices.count
        self.served = _Served(*np.zeros((2, scenario.devices.count), bool))

    def share_band(self, round: int, orders: Orders) -> Orders:
        """All of the band goes out, in proportion to the blocks. A device with none sits the round out."""
        scheduled = len(orders.devices)
        owners, weights = self._allocate(round, orders.devices, _analog_only, _analog_only, shares_band=True)
        blocks = np.bincount(owners[owners != NOBODY], minlength=len(weights))[orders.devices]
        equal_hz = self._context.link.total_bandwidth_hz(scheduled) / scheduled
        # A Flower client reports the size of its data only with its update.
        sizes_are_known = not self._context.scenario.flower.client
        weight = weights[orders.devices] if orders.weight is None and sizes_are_known else orders.weight
        orders = replace(
            orders, bandwidth_hz=equal_hz * (blocks * scheduled / max(blocks.sum(), 1)), weight=weight
        )
        return orders if blocks.all() else orders.only(blocks > 0)

    def time_slots(self, round: int, phase: Phase, orders: Orders) -> Allocation:
        """The device of each slot, and the weight of each of the orders' devices."""
        link, air = self._context.link, self._context.air
        assert isinstance(link, AnalogLink)

        @cache
        def timing() -> tuple[Uploads, float, float]:
            uploads = phase.uploads(orders)
            slot_s = uploads.values / float(orders.bandwidth_hz.mean())
            return uploads, slot_s, uploads.common_start(self._blocks * slot_s)[0]

        def snr_in(block: int, devices: IntArray | None = None) -> FloatArray:
            if devices is None:
                snr = np.zeros(len(self._context.samples))
                snr[orders.devices] = snr_in(block, orders.devices)
                return snr
            uploads, slot_s, start_s = timing()
            own = uploads.ordered.take(orders.devices.searchsorted(devices))
            own["slot"] = phase.first_slot + block
            return link.snr_at_ap(air, round, own, start_s + block * slot_s)

        owners, weights = self._allocate(
            round, orders.devices, snr_in, lambda: phase.scales(orders.devices), shares_band=False
        )
        return Allocation(owners, weights[orders.devices] if orders.weight is None else orders.weight)

    def _allocate(
        self,
        round: int,
        devices: IntArray,
        snr: Callable[..., FloatArray],
        scales: Callable[[], FloatArray],
        *,
        shares_band: bool,
    ) -> Allocation:
        """Ask the policy, and check its answer."""
        seed, samples = self._context.scenario.seed, self._context.samples
        rng = generator(seed, Purpose.ALLOCATION, 0, round)
        blocks = Blocks(round, self._blocks, devices.copy(), samples.copy(), shares_band, snr, scales, rng)
        with calling(_KEY, self.policy, seed, round=round):
            given_owners, given_weights = self.policy(blocks)
        owners, weights = np.asarray(given_owners, np.int64), np.asarray(given_weights, float)
        allowed = np.zeros(len(samples) + 1, bool)
        allowed[devices] = allowed[NOBODY] = True
        in_range = owners.min(initial=0) >= NOBODY and owners.max(initial=0) < len(samples)
        if owners.ndim != 1 or len(owners) > self._blocks or not (in_range and allowed[owners].all()):
            raise RunFailed(f"{_KEY} must give at most {self._blocks} blocks, to scheduled devices only")
        if weights.shape != samples.shape or not (np.isfinite(weights) & (weights >= 0)).all():
            raise RunFailed(
                f"{_KEY} must give a finite weight of 0 or more to each of {len(samples)} devices"
            )
        self.served.asked[devices] = self.served.given[owners[owners != NOBODY]] = True
        return Allocation(owners, weights)

    def notes(self) -> list[str]:
        count = np.count_nonzero(self.served.asked & ~self.served.given)
        if not count or self._context.scenario.allocation.policy == "largest":
            return []
        return [
            f"{_KEY} gave no block in any round to {count} of {len(self.served.asked)} devices; "
            "more allocation.blocks would let them in"
        ]
