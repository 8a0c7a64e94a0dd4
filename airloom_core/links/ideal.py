"""The ideal uplink: every value arrives exactly, in no time and at no cost."""

from airloom_core.arrays import Array
from airloom_core.channel.air import Air
from airloom_core.links.link import Link
from airloom_core.links.transfers import Status, Uploads
from airloom_core.needs import Feature


class IdealLink(Link):
    gives = frozenset({Feature.SINGLE_UPDATES, Feature.BITS, Feature.BLOCKS, Feature.ANY_TIME})
    independent = True

    @property
    def divides_band(self) -> bool:
        return True

    def plan(self, uploads: Uploads) -> Array:
        transfers = uploads.transfers()
        transfers["bits"] = uploads.bits
        transfers["start_s"] = uploads.own_starts_s()
        if (transfers["status"] == Status.DROPOUT).all():
            transfers["end_s"] = transfers["start_s"]
        transfers["status"][uploads.sending & (transfers["start_s"] > uploads.cut_off_s)] = Status.CUT_OFF
        return transfers

    def carry(self, air: Air, round: int, values: int, transfers: Array) -> None:
        transfers["bits"] = 32 * values
