"""Which charts a run, or a comparison of runs, gets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from airloom.charts import bars, curves, images
from airloom.charts.chart import Chart
from airloom.charts.parts import Size
from airloom.charts.theme import BLUE, SKY, VERMILION
from airloom.charts.words import device_noun
from airloom.report import topics
from airloom.report.mapping import map_of
from airloom.report.record import Record
from airloom.report.timeline import timeline
from airloom.trained import TrainedModel, reading
from airloom_core.errors import BadInput
from airloom_core.scenario.data import Data

QUARTER, THIRD, HALF, WHOLE = (290, 230), (390, 250), (590, 260), (1200, 260)
_COPIES = {"First copy": SKY, "Again, ordinary": BLUE, "Again, important": VERMILION}


@dataclass
class Panels:
    """Charts by section and name, and why any that belongs here could not be drawn."""

    sections: dict[str, dict[str, Chart]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, section: str, offers: topics.Offers) -> None:
        """Draw the charts in rows of three, and end with rows of two where that fills them."""
        drawings = dict(offers)
        in_pairs = (0, 4, 2)[len(drawings) % 3]
        sizes = [WHOLE] if len(drawings) == 1 else [THIRD] * (len(drawings) - in_pairs) + [HALF] * in_pairs
        charts = {name: draw(size) for (name, draw), size in zip(drawings.items(), sizes, strict=True)}
        self.sections[section] = self.sections.get(section, {}) | charts

    def charts(self) -> dict[str, Chart]:
        return {name: chart for section in self.sections.values() for name, chart in section.items()}


def of_run(run: Record, *, own_samples: bool) -> Panels:
    """Without `own_samples`, images are shown only if they are from a public data set."""
    panels = Panels()
    if not len(run.rounds):
        return panels
    panels.sections["Learning"] = _learning({run.name: run}, QUARTER)
    try:
        place = map_of(run)
    except BadInput as error:
        place = {}
        panels.notes.append(f"the map is left out: {error}")
    panels.sections["Energy and routes" if place else "Energy"] = place | _energy(run)
    panels.add("UAVs", topics.uavs(run))
    if run.scenario.is_twin:
        panels.sections["Control"] = _control(run)
    panels.sections["Devices"] = timeline(run, WHOLE[0])
    panels.add("Devices", topics.devices(run))
    panels.sections["Radio"], logged = _radio(run), run.logged()
    panels.add("Radio", chain(topics.links(run), topics.sums(run, logged)))
    if own_samples or _is_public(run.scenario.data):
        panels.sections["Radio"] |= _gallery(run)
    panels.add("Logged figures", topics.logged_figures(run, logged))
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
    joules, devices = {"Radio": run.blocks().radio_j}, run.devices()
    if devices.first_round == 1:
        joules = {"Computing": devices.compute_j, "Radio": devices.radio_j}
    if run.scenario.is_twin:
        sums = run.vehicles().sums
        planned_j = sums["planned_compute_j"] + sums["planned_radio_j"]
        joules = {"Computing": sums["compute_j"], "Radio": sums["radio_j"], "Planned": planned_j}
    if not any(amounts.any() for amounts in joules.values()):
        return {"energy": curves.energy(run.rounds, WHOLE)}
    noun, colours = device_noun(run.scenario), curves.COMPUTING | curves.RADIO | curves.PLANNED
    title = f"Energy of each {noun}" if "Computing" in joules else f"Radio energy of each {noun}"
    return {
        "energy": curves.energy(run.rounds, HALF),
        "energy_by_device": bars.joules_by_device(joules, colours, noun, title, HALF),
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
