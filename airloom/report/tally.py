"""Sums over the long tables of a run, in memory that does not grow with its rounds."""

from pathlib import Path

import numpy as np

from airloom.charts.words import scaled_unit
from airloom_core.arrays import Array
from airloom_core.formats.reader import WORD, Tail

SILENT, TO_BS, VIA_UAV = range(3)
MOST_MAPPED = 1000
"""Devices on the map."""
SENT = ("delivered", "rejected", "cut_off")
UNSENT = ("dropout", "late", "truncated")

_COSTS = {
    "compute_j": ("computing", "J"),
    "radio_j": ("radio", "J"),
    "compute_s": ("computing", "s"),
    "radio_s": ("radio", "s"),
}
_MAP_POINTS = 40_000
_GRID_COLUMNS, _GRID_ROWS = 64, 40


def _checked(tail: Tail, rows: Array, devices: int) -> Array:
    if rows["device"].min() < 0 or rows["device"].max() >= devices or rows["round"].min() < 1:
        raise tail.damaged(f"it names a round below 1, or a device that is not one of the run's {devices}")
    return rows


class BlockTally:
    """Who sent what, by which route and when, from transmissions.csv."""

    def __init__(self, folder: Path, devices: int) -> None:
        columns = {
            "round": "i8",
            "device": "i8",
            "route": "S3",
            "status": WORD,
            "copy": "S2",
            "important": "S1",
        }
        self._tail = Tail(folder / "transmissions.csv", columns | {"retransmissions": "i8", "energy_j": "f8"})
        self.devices = devices
        self.by_route = np.zeros((2, devices))
        """Blocks to the base station and through the UAV."""
        self.by_copy = np.zeros((3, devices))
        """First copies, further ones of an ordinary sample, and further ones of an important sample."""
        self.radio_j = np.zeros(devices)
        self.heard = np.zeros(devices, bool)
        self.statuses = dict.fromkeys(SENT + UNSENT, 0)
        self.retransmissions = 0
        self.grid_devices, self.grid_rounds = -(-devices // _GRID_ROWS), 1
        self.grid = np.zeros((_GRID_COLUMNS, -(-devices // self.grid_devices)))
        """Blocks in each span of `grid_rounds` rounds and each group of `grid_devices` devices."""
        self.routes: dict[int, Array] = {}
        """For evenly spaced rounds and the last: each mapped device's SILENT, TO_BS or VIA_UAV."""
        self._mapped, self._stride = min(devices, MOST_MAPPED), 1
        self._most_frames = min(_MAP_POINTS // self._mapped, 160)

    def catch_up(self) -> None:
        for rows in self._tail.batches():
            _checked(self._tail, rows, self.devices)
            sent = np.zeros(len(rows), bool)
            for status in self.statuses:
                matches = rows["status"] == status.encode()
                self.statuses[status] += int(matches.sum())
                sent |= matches & (status in SENT)
            self.retransmissions += int(rows["retransmissions"].sum())
            self._add(rows[sent], int(rows["round"].max()))

    def _add(self, sent: Array, last: int) -> None:
        rounds, device, via_uav = sent["round"], sent["device"], sent["route"] == b"uav"
        np.add.at(self.by_route, (via_uav.astype(int), device), 1.0)
        np.add.at(self.by_copy, ((sent["copy"] != b"0") * (1 + (sent["important"] == b"1")), device), 1.0)
        self.heard[device[sent["status"] == b"delivered"]] = True
        self.radio_j += np.bincount(device, sent["energy_j"], self.devices)

        while last > self.grid_rounds * _GRID_COLUMNS:
            halved = self.grid[::2] + self.grid[1::2]
            self.grid, self.grid_rounds = (
                np.concatenate([halved, np.zeros_like(halved)]),
                2 * self.grid_rounds,
            )
        np.add.at(self.grid, ((rounds - 1) // self.grid_rounds, device // self.grid_devices), 1.0)

        while last > self._stride * self._most_frames:
            self._stride *= 2
        self.routes = {
            number: self.routes.get(number, np.full(self._mapped, SILENT, np.int8))
            for number in (*range(1, last, self._stride), last)
        }
        for number in self.routes.keys() & set(np.unique(rounds).tolist()):
            chosen = (rounds == number) & (device < self._mapped)
            self.routes[number][device[chosen]] = TO_BS + via_uav[chosen]


class VehicleTally:
    """Each vehicle's planned and metered costs over a twin's run, from vehicles.csv."""

    def __init__(self, folder: Path, devices: int) -> None:
        costs = [f"{kind}{cost}" for cost in _COSTS for kind in ("", "planned_")]
        columns = {"round": "i8", "device": "i8", "route": "S3"} | dict.fromkeys(costs, "f8")
        self._tail, self._devices = Tail(folder / "vehicles.csv", columns), devices
        self.sums = {cost: np.zeros(devices) for cost in costs}
        self.by_route = np.zeros((2, devices))
        """Rounds to the base station and through the UAV."""

    def catch_up(self) -> None:
        for rows in self._tail.batches():
            device = _checked(self._tail, rows, self._devices)["device"]
            for cost, total in self.sums.items():
                total += np.bincount(device, rows[cost], self._devices)
            for route, total in zip(("bs", "uav"), self.by_route, strict=True):
                total += np.bincount(device, rows["route"] == route.encode(), self._devices)

    def table(self, most: int) -> list[list[str]]:
        """A header, and a row for each of the vehicles that spent most, in the order of their numbers."""
        sums, rounds = self.sums, self.by_route.sum(axis=0)
        chosen = np.sort(np.argsort(-sums["compute_j"] - sums["radio_j"], kind="stable")[:most])
        shares = [f"{self.by_route[1, k] / rounds[k]:.0%}" if rounds[k] else "-" for k in chosen]
        columns = [["vehicle", *map(str, chosen)], ["by UAV", *shares]]
        for cost, (name, base_unit) in _COSTS.items():
            pair = np.array([sums[cost][chosen], sums[f"planned_{cost}"][chosen]])
            divisor, unit = scaled_unit(pair.max(), base_unit)
            decimals = 4 - min(len(f"{pair.max() / divisor:.0f}"), 4)
            for heading, amounts in zip((f"{name} {unit}", "plan"), pair / divisor, strict=True):
                columns.append([heading, *(f"{amount:.{decimals}f}" for amount in amounts)])
        return [list(row) for row in zip(*columns, strict=True)]
