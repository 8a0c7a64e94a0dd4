"""What a loop and its controller are built on."""

import math
from dataclasses import dataclass

from airloom_core.arrays import IntArray
from airloom_core.channel.air import Air
from airloom_core.datasets.dataset import Dataset
from airloom_core.formats.records import Records, RoundRow
from airloom_core.learning.model import Model
from airloom_core.links.link import Link
from airloom_core.scenario.schema import Scenario
from airloom_core.world.world import World
from ap_server.engine.backhaul import Backhaul
from ap_server.engine.events import EventQueue
from ap_server.engine.exchange import Exchange

IDLE_S = 1.0
"""How long the AP waits, on the virtual clock, when it has nobody to listen to."""


@dataclass(frozen=True)
class Context:
    """What the loops and the engine share. It is built afresh for every epoch."""

    scenario: Scenario
    dataset: Dataset
    """The data set without its training rows, which reach the AP by radio or not at all."""
    model: Model
    samples: IntArray
    """D_k."""
    world: World
    air: Air
    link: Link
    backhaul: Backhaul
    events: EventQueue
    exchange: Exchange
    records: Records

    def stops_early(self, last: RoundRow) -> bool:
        """Whether the run has reached its accuracy or its time, or has no battery left anywhere."""
        training, world = self.scenario.training, self.world
        return (
            (last.accuracy or 0) >= (training.stop_at_accuracy or math.inf)
            or last.virtual_time_s >= (training.stop_at_time_s or math.inf)
            or (world.has_batteries and not world.batteries.devices_j.any())
        )
