"""HierFAVG: each station averages its own devices every round, and the AP averages the stations now and then.

Liu, Zhang, Song and Letaief, "Client-Edge-Cloud Hierarchical Federated Learning", 2020.
"""

from collections.abc import Iterator

from airloom_core.arrays import Float32Array
from ap_server.control.aggregation.mean import mean
from ap_server.engine.decoding import Update
from ap_server.engine.edges import station_of


class EdgeModels:
    """Each station's model, as its change from the global one. The base station is an edge like any other.

    The AP holds them for the UAVs, so that its checkpoint does, and so that they reach the devices with the broadcast.
    """

    remembers = ("changes", "weights")

    def __init__(self) -> None:
        self.changes: dict[int, Float32Array] = {}
        self.weights: dict[int, float] = {}
        """The samples behind each change, summed over its rounds."""

    def models(self, global_weights: Float32Array) -> dict[int, Float32Array]:
        """The model of each station whose model differs from the global one."""
        return {station: global_weights + change for station, change in self.changes.items()}

    def add(self, updates: Iterator[Update]) -> None:
        """Take one round's updates: a mean from each UAV, and single ones at the base station."""
        sums: dict[int, Float32Array] = {}
        weights: dict[int, float] = {}
        for update in updates:
            station = station_of(update)
            sums[station] = sums.get(station, 0) + update.values * update.weight
            weights[station] = weights.get(station, 0.0) + update.weight
        for station, weight in weights.items():
            self.changes[station] = self.changes.get(station, 0) + sums[station] / weight
            self.weights[station] = self.weights.get(station, 0.0) + weight

    def hand_in(self, stations: list[int]) -> Float32Array | None:
        """The mean change of these stations. Every station then starts again from the global model."""
        updates = [Update(-1, self.changes[station], self.weights[station]) for station in stations]
        self.changes, self.weights = {}, {}
        return mean(iter(updates)) if updates else None
