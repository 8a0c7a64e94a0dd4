"""The map of a run: its frames, from the world and the run's tables."""

import numpy as np

from airloom.charts.chart import Chart
from airloom.charts.roadmap import MapFrame, roadmap
from airloom.charts.words import count, device_noun, figure
from airloom.report.record import Record
from airloom_core.arrays import Array

_GROUND = (540, 440)
_TRACK_POINTS, _EDGE_POINTS = 2500, 360


def map_of(run: Record) -> dict[str, Chart]:
    """Nothing where places play no part. The UAVs are where uavs.csv says, as a controller may have flown them."""
    world, rounds, scenario = run.world, run.rounds, run.scenario
    if world is None:
        return {}
    stations = {number: own for number, own in run.blocks().stations.items() if number <= len(rounds)}
    if not stations:
        return {}
    layout, starts_s = world.layout(), np.append(0, rounds["virtual_time_s"])
    uavs_m = run.uavs().places_m(np.array(list(stations)) - 1, np.array(layout["uavs"]))
    frames = []
    for (number, own), uav_m in zip(stations.items(), uavs_m, strict=True):
        caption = f"Round {number:,}, at {figure(starts_s[number - 1])} s"
        if scenario.uses_relay and (out := rounds["uav_out"][number - 1]) > 0:
            caption += "; the UAV is out" if scenario.uav_count == 1 else f"; {count(int(out), 'UAV')} out"
        frames.append(MapFrame(caption, world.positions(starts_s[number - 1])[: len(own)], own, uav_m))
    tracks_m, shown = np.empty((0, 2)), len(frames[0].stations)
    if scenario.mobility.trace:
        times_s = np.linspace(0, max(starts_s[-1], 300), int(np.clip(8000 // shown, 8, 200)))
        tracks_m = _distinct(np.concatenate([world.positions(time_s)[:shown] for time_s in times_s]))
    elif scenario.mobility.kind != "roads" and world.fleet.xy_m is None:
        angles = np.linspace(0, 2 * np.pi, _EDGE_POINTS)
        tracks_m = world.bs_m + scenario.mobility.radius_m * np.column_stack([np.cos(angles), np.sin(angles)])
    title = f"{device_noun(scenario).capitalize()}s and their routes"
    title += f" (the first {shown:,})" if shown < scenario.devices.count else ""
    return {"map": roadmap(layout, frames, tracks_m, title, _GROUND)}


def _distinct(points_m: Array) -> Array:
    known = np.unique(points_m[np.isfinite(points_m).all(axis=1)].round(), axis=0)
    return known[:: 1 + len(known) // _TRACK_POINTS]
