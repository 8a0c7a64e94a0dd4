"""What the three ways of collecting a phase's uploads have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from airloom_core.arrays import BoolArray, FloatArray, IntArray
from airloom_core.channel.delay import steady_delays_s
from airloom_core.errors import RunFailed
from airloom_core.randomness import Purpose, generator
from airloom_core.wire import airloom_pb2 as pb
from ap_server.control.aggregation.mean import Update
from ap_server.control.policies import build_block_policy
from ap_server.importance.blocks import NOBODY, Allocation, Blocks
from ap_server.loops.federated.round import Phase, Round
from ap_server.loops.loop import Setting
from ap_server.loops.radio import Radio


@dataclass
class _Served:
    """Which devices have ever been scheduled, and which have had a block."""

    asked: BoolArray
    given: BoolArray


class Uplink(ABC):
    def __init__(self, setting: Setting, radio: Radio) -> None:
        self.setting, self.scenario, self.radio = setting, setting.scenario, radio
        self.policy = build_block_policy(self.scenario)
        self.block_count = self.scenario.allocation.blocks or self.scenario.devices.count
        self.served = _Served(*np.zeros((2, self.scenario.devices.count), bool))

    @abstractmethod
    def collect(self, round: Round, phase: Phase) -> Iterator[Update]:
        """What the round's devices get through, in device order. Everything is metered on the way."""

    def share_band(self, round: Round) -> None:  # noqa: B027
        """Set the bandwidths of the round's devices, where they do not take turns on one band."""

    def first_slots(self) -> IntArray | int:
        """The block whose fade each device's upload starts in, unless a policy gives it another."""
        return 0

    def longest_delay_s(self, round: Round) -> float:
        """What a shared transmission must leave of the round for its last block to arrive."""
        if round.cut_off_s == math.inf:
            return 0.0
        paths = round.paths
        delays = steady_delays_s(self.scenario, paths.via_uav, paths.on_route(paths.links.distance_m))
        return float(delays[round.devices].max()) + self.scenario.channel.jitter_s

    def awaited(self, phase: Phase, senders: IntArray) -> IntArray:
        """Whose work must be over before sending starts: the senders', or that of all who reported on it."""
        return senders if phase.scales is None else np.fromiter(phase.processed, np.int64)

    def scales(self, devices: IntArray, phase: Phase) -> FloatArray:
        """Have `devices` do their work, and report its size. Garbage counts as 0.

        Those that will drop out report too, as no policy may foresee that.
        """
        if phase.scales is None:
            phase.scales = np.zeros(self.scenario.devices.count)
            grants = [pb.Grant(device=device, side_only=True, more=True) for device in devices.tolist()]
            for device, reception in zip(
                devices.tolist(), self.setting.exchange.receive(grants), strict=True
            ):
                phase.scales[device] = reception.side.scale
                phase.processed[device] = reception.side.processed
        return np.where(np.isfinite(phase.scales), np.abs(phase.scales), 0.0)

    def allocate(
        self,
        round: Round,
        snr: Callable[[int], FloatArray],
        scales: Callable[[], FloatArray],
        *,
        shares_band: bool,
    ) -> Allocation:
        """Ask the policy, and check its answer."""
        rng = generator(self.scenario.seed, Purpose.ALLOCATION, 0, round.number)
        samples = self.setting.samples
        blocks = Blocks(
            round.number,
            self.block_count,
            round.devices.copy(),
            samples.copy(),
            shares_band,
            snr,
            scales,
            rng,
        )
        given_owners, given_weights = self.policy(blocks)
        owners, weights = np.asarray(given_owners, np.int64), np.asarray(given_weights, float)
        allowed = np.zeros(len(samples) + 1, bool)
        allowed[round.devices] = allowed[NOBODY] = True
        if (
            owners.ndim != 1
            or len(owners) > self.block_count
            or not (
                owners.min(initial=0) >= NOBODY
                and owners.max(initial=0) < len(samples)
                and allowed[owners].all()
            )
        ):
            raise RunFailed(
                f"allocation.policy must give at most {self.block_count} blocks, to scheduled devices only"
            )
        if weights.shape != samples.shape or not (np.isfinite(weights) & (weights >= 0)).all():
            raise RunFailed(
                f"allocation.policy must give a finite weight of 0 or more to each of {len(samples)} devices"
            )
        self.served.asked[round.devices] = self.served.given[owners[owners != NOBODY]] = True
        return Allocation(owners, weights)

    def notes(self) -> list[str]:
        count = np.count_nonzero(self.served.asked & ~self.served.given)
        if not count or self.scenario.allocation.policy == "largest":
            return []
        return [
            f"allocation.policy gave no block in any round to {count} of {len(self.served.asked)} devices; "
            "more allocation.blocks would let them in"
        ]
