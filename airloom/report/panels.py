"""Which charts a run, or a comparison of runs, gets."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from airloom.charts import bars, curves, images
from airloom.charts.chart import Chart
from airloom.charts.parts import Size
from airloom.charts.roadmap import Frame, roadmap
from airloom.charts.theme import BLUE, SKY, VERMILION
from airloom.charts.words import device_noun, figure
from airloom.report.record import Record
from airloom.trained import TrainedModel, reading
from airloom_core.arrays import Array
from airloom_core.errors import BadInput
from airloom_core.scenario.data import Data

QUARTER, THIRD, HALF, WHOLE = (290, 230), (390, 250), (590, 260), (1200, 260)
_GROUND = (540, 440)
_COPIES = {"First copy": SKY, "Again, ordinary": BLUE, "Again, important": VERMILION}
_TRACK_POINTS = 2500


@dataclass
class Panels:
    """Charts by section and name, and why any that belongs here could not be drawn."""

    sections: dict[str, dict[str, Chart]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def charts(self) -> dict[str, Chart]:
        return {name: chart for section in self.sections.values() for name, chart in section.items()}


def of_run(run: Record, *, own_samples: bool) -> Panels:
    """Without `own_samples`, images are shown only if they are from a public data set."""
    panels = Panels()
    if not len(run.rounds):
        return panels
    panels.sections["Learning"] = _learning({run.name: run}, QUARTER)
    try:
        place = _map(run)
    except BadInput as error:
        place = {}
        panels.notes.append(f"the map is left out: {error}")
    panels.sections["Energy and routes" if place else "Energy"] = place | _energy(run)
    if run.scenario.is_twin:
        panels.sections["Control"] = _control(run)
    panels.sections["Radio"] = _radio(run)
    if own_samples or _is_public(run.scenario.data):
        panels.sections["Radio"] |= _gallery(run)
    return panels


def of_runs(runs: Mapping[str, Record]) -> Panels:
    energy = bars.energy_by_run(list(runs), [run.summary for run in runs.values()], WHOLE[0])
    return Panels({"Learning": _learning(runs, (HALF[0], 340)), "Energy": {"energy_by_run": energy}})


def _learning(runs: Mapping[str, Record], size: Size) -> dict[str, Chart]:
    scored = {name: run for name, run in runs.items() if run.has("loss")}
    if not scored:
        return {}
    score = "accuracy" if all(run.has("accuracy") for run in scored.values()) else "loss"
    rounds = {name: run.rounds for name, run in runs.items()}
    return {
        f"{score}_by_{against}": curves.learning(rounds, score, against, size)
        for against, (column, _, _) in curves.AXES.items()
        if any(run.rounds[column].any() for run in scored.values())
    }


def _energy(run: Record) -> dict[str, Chart]:
    if not run.rounds["energy_j"].any():
        return {}
    joules = {"Radio": run.blocks().radio_j}
    if run.scenario.is_twin:
        sums = run.vehicles().sums
        planned_j = sums["planned_compute_j"] + sums["planned_radio_j"]
        joules = {"Computing": sums["compute_j"], "Radio": sums["radio_j"], "Planned": planned_j}
    if not any(amounts.any() for amounts in joules.values()):
        return {"energy": curves.energy(run.rounds, WHOLE)}
    return {
        "energy": curves.energy(run.rounds, HALF),
        "energy_by_device": bars.energy_by_device(joules, device_noun(run.scenario), HALF),
    }


def _radio(run: Record) -> dict[str, Chart]:
    blocks, rounds, noun = run.blocks(), run.rounds, device_noun(run.scenario)
    if not blocks.by_route.any():
        return {}
    centralized = run.scenario.loop == "centralized"
    routed = bool(rounds["relayed"].any()) and not centralized
    cell, whole = (blocks.grid_rounds, blocks.grid_devices), (int(rounds["round"][-1]), blocks.devices)
    rates = bars.rates(blocks.grid, cell, whole)
    varies = bool(np.ptp(rates, axis=1).any())
    size = (WHOLE, HALF, THIRD)[routed + varies]
    colours, counts = (_COPIES, blocks.by_copy) if centralized else (curves.ROUTE_COLOURS, blocks.by_route)
    parts = {name: amounts for name, amounts in zip(colours, counts, strict=True) if amounts.any()}
    charts = {"blocks_by_device": bars.by_device(parts, colours, noun, "Blocks", "Who got the blocks", size)}
    if varies:
        charts["blocks_over_time"] = bars.timeline(rates, cell, whole, noun, size)
    return charts | ({"routes": curves.routes(rounds, noun, size)} if routed else {})


def _control(run: Record) -> dict[str, Chart]:
    columns = [column for column in curves.CONTROL if run.has(column)]
    size = (WHOLE, WHOLE, HALF, THIRD)[len(columns)]
    return {column.removesuffix("_s"): curves.control(run.rounds, column, size) for column in columns}


def _map(run: Record) -> dict[str, Chart]:
    world, rounds = run.world, run.rounds
    if world is None:
        return {}
    starts_s = dict(zip(rounds["round"].tolist(), [0.0, *rounds["virtual_time_s"].tolist()], strict=False))
    outages = set(rounds["round"][rounds["uav_out"] == 1].tolist())
    frames = []
    for number, routes in run.blocks().routes.items():
        if number in starts_s:
            caption = f"Round {number:,}, at {figure(starts_s[number])} s"
            caption += "; the UAV is out" if number in outages and run.scenario.uses_relay else ""
            frames.append(Frame(caption, world.positions(starts_s[number])[: len(routes)], routes))
    if not frames:
        return {}
    layout, tracks_m, shown = world.layout(), np.empty((0, 2)), len(frames[0].routes)
    if not layout["roads"]:
        times_s = np.linspace(0, max(rounds["virtual_time_s"][-1], 300), int(np.clip(8000 // shown, 8, 200)))
        tracks_m = _distinct(np.concatenate([world.positions(time_s)[:shown] for time_s in times_s]))
    title = f"{device_noun(run.scenario).capitalize()}s and their routes"
    title += f" (the first {shown:,})" if shown < run.scenario.devices.count else ""
    return {"map": roadmap(layout, frames, tracks_m, run.scenario.uses_relay, title, _GROUND)}


def _distinct(points_m: Array) -> Array:
    known = np.unique(points_m[np.isfinite(points_m).all(axis=1)].round(), axis=0)
    return known[:: 1 + len(known) // _TRACK_POINTS]


def _is_public(data: Data) -> bool:
    return not any(value for key, value in data if key in ("path", "source"))


def _gallery(run: Record) -> dict[str, Chart]:
    path, model_path = run.folder / "samples.npz", run.folder / "model.npz"
    if run.summary["status"] == "running" or not (path.exists() and model_path.exists()):
        return {}
    model = TrainedModel(model_path, run.scenario)
    encoding = model.encoding
    if not model.image_shape:
        return {}
    with reading(path) as arrays:
        samples = dict(arrays)
        if encoding.centre:
            raw = {name: samples[name] * encoding.spread + encoding.centre for name in ("first", "combined")}
            low, high = np.percentile(raw["combined"], [2, 98])
            samples |= {name: (values - low) / (high - low or 1) for name, values in raw.items()}
        return {"received_images": images.gallery(samples, model.image_shape, encoding.classes)}
