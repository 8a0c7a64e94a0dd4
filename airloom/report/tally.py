"""Sums over the long tables of a run, in memory that does not grow with its rounds."""

import math
from collections import Counter
from pathlib import Path

import numpy as np

from airloom.charts.words import scaled_unit
from airloom_core.arrays import Array
from airloom_core.formats.reader import NUMBER, Tail
from airloom_core.formats.records import route_of
from airloom_core.scenario.relay import MAX_UAVS

SILENT = -1
"""In place of a station, for a device that sent nothing."""
MOST_MAPPED = 1000
"""Devices on the map."""
SENT = ("delivered", "rejected", "lost")
STATUSES = (*SENT, "cut_off", "dropout", "late", "truncated", "out_of_reach", "empty")
ROUTE, STATUS = "S5", "S12"
_ROUTES = np.array([route_of(station) for station in range(1 + MAX_UAVS)], ROUTE)
_ALPHABETICAL = _ROUTES.argsort()

_COSTS = {
    "compute_j": ("computing", "J"),
    "radio_j": ("radio", "J"),
    "compute_s": ("computing", "s"),
    "radio_s": ("radio", "s"),
}
_MAP_POINTS, _MOST_FRAMES = 40_000, 160
_GRID_COLUMNS, _GRID_ROWS = 64, 40


def _stations(routes: Array) -> Array:
    places = _ROUTES.searchsorted(routes, sorter=_ALPHABETICAL)
    return np.asarray(_ALPHABETICAL[places.clip(max=MAX_UAVS)])


def _halved(spans: Array) -> Array:
    """Sums over spans of twice the length, with room for as many more."""
    joined = spans[::2] + spans[1::2]
    return np.concatenate([joined, np.zeros_like(joined)])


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
            "route": ROUTE,
            "status": STATUS,
            "copy": "S2",
            "important": "S1",
            "retransmissions": "i8",
        }
        self._tail = Tail(
            folder / "transmissions.csv", columns | dict.fromkeys(("energy_j", "staleness"), NUMBER)
        )
        self.devices = devices
        self.by_route = np.zeros((2, devices))
        """Blocks to the base station and through a UAV."""
        self.by_station = np.zeros(1 + MAX_UAVS)
        self.handovers = 0
        """Blocks that went to another station than the same device's last one."""
        self._last_station = np.full(devices, SILENT)
        self.staleness: Counter[int] = Counter()
        """How many delivered uploads had each staleness."""
        self.by_copy = np.zeros((3, devices))
        """First copies, further ones of an ordinary sample, and further ones of an important sample."""
        self.radio_j = np.zeros(devices)
        self.has_delivered = np.zeros(devices, bool)
        self.grid_devices, self.grid_rounds = -(-devices // _GRID_ROWS), 1
        self.grid = np.zeros((_GRID_COLUMNS, -(-devices // self.grid_devices)))
        """Blocks in each span of `grid_rounds` rounds and each group of `grid_devices` devices."""
        self.statuses = {status: np.zeros(_GRID_COLUMNS) for status in STATUSES}
        """How many turns ended so, in each span of rounds."""
        self.retransmissions = np.zeros(_GRID_COLUMNS)
        """Packets sent again in each span of rounds."""
        self.stations: dict[int, Array] = {}
        """For evenly spaced rounds and the last: each mapped device's station, or SILENT."""
        self._mapped, self._stride = min(devices, MOST_MAPPED), 1
        self._most_frames = min(_MAP_POINTS // self._mapped, _MOST_FRAMES)

    def catch_up(self) -> None:
        for rows in self._tail.batches():
            _checked(self._tail, rows, self.devices)
            last = int(rows["round"].max())
            while last > self.grid_rounds * _GRID_COLUMNS:
                self.grid, self.retransmissions = _halved(self.grid), _halved(self.retransmissions)
                self.statuses = {status: _halved(spans) for status, spans in self.statuses.items()}
                self.grid_rounds *= 2
            span = (rows["round"] - 1) // self.grid_rounds
            sent = rows["energy_j"] > 0  # any other status may come before the upload, or during it
            for status, spans in self.statuses.items():
                matches = rows["status"] == status.encode()
                spans += np.bincount(span[matches], minlength=_GRID_COLUMNS)
                sent |= matches & (status in SENT)
            self.retransmissions += np.bincount(span, rows["retransmissions"], _GRID_COLUMNS)
            self._add(rows[sent], last)

    def _add(self, sent: Array, last: int) -> None:
        rounds, device, station = sent["round"], sent["device"], _stations(sent["route"])
        np.add.at(self.by_route, (station.clip(max=1), device), 1.0)
        self.by_station += np.bincount(station, minlength=1 + MAX_UAVS)
        if self.by_station[1:].any():
            self._count_handovers(device, station)
        self._last_station[device] = station
        np.add.at(self.by_copy, ((sent["copy"] != b"0") * (1 + (sent["important"] == b"1")), device), 1.0)
        delivered = sent["status"] == b"delivered"
        self.has_delivered[device[delivered]] = True
        steps, counts = np.unique(np.nan_to_num(sent["staleness"][delivered]).astype(int), return_counts=True)
        self.staleness.update(dict(zip(steps.tolist(), counts.tolist(), strict=True)))
        self.radio_j += np.bincount(device, sent["energy_j"], self.devices)
        np.add.at(self.grid, ((rounds - 1) // self.grid_rounds, device // self.grid_devices), 1.0)

        while last > self._stride * self._most_frames:
            self._stride *= 2
        self.stations = {
            number: self.stations.get(number, np.full(self._mapped, SILENT, np.int8))
            for number in (*range(1, last, self._stride), last)
        }
        for number in self.stations.keys() & set(np.unique(rounds).tolist()):
            chosen = (rounds == number) & (device < self._mapped)
            self.stations[number][device[chosen]] = station[chosen]

    def _count_handovers(self, device: Array, station: Array) -> None:
        order = np.argsort(device, kind="stable")
        device, station = device[order], station[order]
        before = np.where(np.diff(device, prepend=-1), self._last_station[device], np.roll(station, 1))
        self.handovers += int(np.count_nonzero((before != station) & (before != SILENT)))


class DeviceTally:
    """Each device's turns, costs and battery over a federated run, from devices.csv."""

    def __init__(self, folder: Path, devices: int) -> None:
        numbers = dict.fromkeys(("bandwidth_hz", "radio_s", "compute_j", "radio_j", "battery_j"), NUMBER)
        columns = {"round": "i8", "device": "i8", "status": STATUS} | numbers
        self._tail, self._devices = Tail(folder / "devices.csv", columns), devices
        self.turns, self.used, self.compute_j, self.radio_j = np.zeros((4, devices))
        self.hertz_seconds = np.zeros(devices)
        """Each device's band times its airtime."""
        self.battery_j = np.full(devices, math.nan)
        """After its last turn."""
        self.first_round = 0
        """Above 1 in a run of format 1 that was resumed, whose earlier rounds have no rows."""

    def catch_up(self) -> None:
        for rows in self._tail.batches():
            device = _checked(self._tail, rows, self._devices)["device"]
            self.first_round = self.first_round or int(rows["round"][0])
            for total, amounts in (
                (self.turns, np.isfinite(rows["bandwidth_hz"])),
                (self.used, rows["status"] == b"delivered"),
                (self.compute_j, rows["compute_j"]),
                (self.radio_j, rows["radio_j"]),
                (self.hertz_seconds, np.nan_to_num(rows["bandwidth_hz"] * rows["radio_s"])),
            ):
                total += np.bincount(device, amounts, self._devices)
            np.fmin.at(self.battery_j, device, rows["battery_j"])


class UavTally:
    """The UAVs' paths and costs, from uavs.csv."""

    def __init__(self, folder: Path, uavs: int) -> None:
        numbers = dict.fromkeys(("x_m", "y_m", "energy_j", "battery_j", "backhaul_j"), NUMBER)
        self._tail = Tail(folder / "uavs.csv", {"round": "i8", "uav": "i8"} | numbers)
        self._uavs, self._stride = uavs, 1
        self.rows = np.empty(0, self._tail.dtype)
        """Those of evenly spaced rounds, and of the last two."""
        self.propulsion_j, self.backhaul_j = np.zeros((2, uavs))

    def catch_up(self) -> None:
        for rows in self._tail.batches():
            if rows["uav"].min() < 0 or rows["uav"].max() >= self._uavs:
                raise self._tail.damaged(f"it names a UAV that is not one of the run's {self._uavs}")
            self.propulsion_j += np.bincount(rows["uav"], rows["energy_j"], self._uavs)
            self.backhaul_j += np.bincount(rows["uav"], rows["backhaul_j"], self._uavs)
            last, rows = rows["round"].max(), np.concatenate([self.rows, rows])
            while last > self._stride * _MOST_FRAMES:
                self._stride *= 2
            self.rows = rows[(rows["round"] % self._stride == 0) | (rows["round"] >= last - 1)]

    def places_m(self, after_rounds: Array, first_m: Array) -> Array:
        """(rounds, UAVs, 2): where each was at the end of these rounds. Round 0 ends at the run's start."""
        places_m = np.empty((len(after_rounds), self._uavs, 2))
        for uav in range(self._uavs):
            own = self.rows[self.rows["uav"] == uav]
            for axis, column in enumerate(("x_m", "y_m")):
                known_m = np.append(first_m[uav, axis], own[column])
                places_m[:, uav, axis] = np.interp(after_rounds, np.append(0, own["round"]), known_m)
        return places_m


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
            for route, total in zip((b"bs", b"uav"), self.by_route, strict=True):  # `uav1` is cut to `uav`
                total += np.bincount(device, rows["route"] == route, self._devices)

    def table(self, most: int) -> list[list[str]]:
        """A header, and a row for each of the vehicles that spent most, in the order of their numbers."""
        sums, rounds = self.sums, self.by_route.sum(axis=0)
        chosen = np.sort(np.argsort(-sums["compute_j"] - sums["radio_j"], kind="stable")[:most])
        shares = [f"{self.by_route[1, k] / rounds[k]:.0%}" if rounds[k] else "-" for k in chosen]
        columns = [["vehicle", *map(str, chosen)], ["by UAV", *shares]]
        largest = {
            unit: max(sums[cost].max() for cost in sums if cost.endswith(unit.lower())) for unit in "Js"
        }
        for cost, (name, base_unit) in _COSTS.items():
            pair = np.array([sums[cost][chosen], sums[f"planned_{cost}"][chosen]])
            divisor, unit = scaled_unit(largest[base_unit], base_unit)
            decimals = int(np.clip(3 - np.floor(np.log10(pair.max() / divisor or 1)), 0, 9))
            for heading, amounts in zip((f"{name} {unit}", "plan"), pair / divisor, strict=True):
                columns.append([heading, *(f"{amount:.{decimals}f}" for amount in amounts)])
        return [list(row) for row in zip(*columns, strict=True)]
