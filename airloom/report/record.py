"""What a run folder holds so far, whether its run is going, complete or cut short."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from airloom.report.tally import BlockTally, DeviceTally, UavTally, VehicleTally
from airloom_core.arrays import Array
from airloom_core.errors import BadInput
from airloom_core.formats.cells import from_text
from airloom_core.formats.folder import RunFolder
from airloom_core.formats.reader import NUMBER, Tail, latest, logged_names, rounds_of
from airloom_core.formats.records import RoundRow
from airloom_core.formats.summary import summarise

if TYPE_CHECKING:
    from airloom_core.world.world import World

MOST_LOGGED = 24


def read_summary(folder: Path) -> dict[str, Any] | None:
    """summary.json, with every entry that is shown present and of its type."""
    summary = RunFolder(folder).summary()
    if summary is None:
        return None
    number, none = int | float, type(None)
    kinds: dict[str, Any] = {"status": str, "notes": list, "model_sha256": str | None, "error": str | None}
    kinds |= dict.fromkeys(("devices", "rounds", "blocks_used"), int) | {"samples_received": int | none}
    kinds |= dict.fromkeys(("energy_j", "compute_energy_j", "radio_energy_j"), number)
    kinds |= dict.fromkeys(("virtual_time_s", "wall_time_s"), number)
    kinds |= dict.fromkeys(("accuracy", "loss", "planned_energy_j", "hover_energy_j"), number | none)
    kinds |= dict.fromkeys(("deadline_met", "target_met"), bool | None)
    for key, kind in kinds.items():
        if key not in summary or not isinstance(summary[key], kind):
            raise BadInput(
                f"{folder / 'summary.json'} is damaged (its {key} is missing or wrong); "
                "delete it and `airloom resume` the run"
            )
    return summary


class Record:
    def __init__(self, folder: Path, running: bool = False) -> None:
        self.folder, self.name = folder, folder.resolve().name
        self.scenario = RunFolder(folder).scenario()
        self._blocks = BlockTally(folder, self.scenario.devices.count)
        self._vehicles = VehicleTally(folder, self.scenario.devices.count)
        self._devices = DeviceTally(folder, self.scenario.devices.count)
        self._uavs = UavTally(folder, self.scenario.uav_count)
        self.refresh(running)

    def refresh(self, running: bool) -> None:
        """Read the rounds again. A run that is `running` may still have the summary of an earlier attempt."""
        tail = rounds_of(self.folder)
        self.rounds = np.concatenate([np.empty(0, tail.dtype), *tail.batches()])
        for column in ("round", "blocks_used", "energy_j", "virtual_time_s"):
            if not np.isfinite(self.rounds[column]).all():
                raise tail.damaged(f"a row has no {column}")
        written = None if running else read_summary(self.folder)
        if written and written["status"] == "completed" and len(self.rounds) != written["rounds"]:
            raise tail.damaged(f"it has {len(self.rounds)} whole rows for {written['rounds']} rounds")
        status = "running" if running else "unfinished"
        self.summary = written or summarise(self.scenario, status, latest(self.rounds, RoundRow()))

    def has(self, column: str) -> bool:
        return bool(np.isfinite(self.rounds[column]).any())

    def sender_count(self) -> int:
        """How many devices ever delivered anything."""
        return int(self.blocks().has_delivered.sum())

    def blocks(self) -> BlockTally:
        self._blocks.catch_up()
        return self._blocks

    def vehicles(self) -> VehicleTally:
        self._vehicles.catch_up()
        return self._vehicles

    def devices(self) -> DeviceTally:
        self._devices.catch_up()
        return self._devices

    def uavs(self) -> UavTally:
        self._uavs.catch_up()
        return self._uavs

    def logged(self) -> dict[str, Array]:
        """The first of the columns that the run named itself, if they hold numbers, with an entry for each round."""
        names = logged_names(self.folder)[:MOST_LOGGED]
        if not names:
            return {}
        tail = Tail(self.folder / "rounds.csv", {"round": NUMBER} | dict.fromkeys(names, "U24"))
        parts: dict[str, list[Array]] = {name: [np.empty(0)] for name in names}
        for rows in tail.batches():
            for name in list(parts):
                try:
                    parts[name].append(rows[name].astype(float))
                except ValueError:
                    del parts[name]
        columns = {
            from_text(name): np.concatenate(found)[: len(self.rounds)] for name, found in parts.items()
        }
        return {
            name: values
            for name, values in columns.items()
            if len(values) == len(self.rounds) and np.isfinite(values).any()
        }

    @cached_property
    def world(self) -> "World | None":
        """The places alone, so that no code of the scenario's own is run. None where places play no part."""
        from airloom_core.world.world import World

        scenario, channel = self.scenario, self.scenario.channel
        given_snr = channel.snr_db is not None or channel.trace or channel.uplink == "ideal"
        if given_snr and not scenario.mobility.trace and scenario.relay.flight == "hover":
            return None
        places = scenario.geometry.model_dump(include={"bs_m", "uav_m", "uav_height_m"})
        bare: dict[str, Any] = {
            "mobility": scenario.mobility,
            "devices": scenario.devices,
            "relay": type(scenario.relay)(count=scenario.uav_count),
            "seed": scenario.seed,
        }
        return World(type(scenario).model_construct(geometry=type(scenario.geometry)(**places), **bare))
