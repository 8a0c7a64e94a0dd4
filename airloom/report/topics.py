"""The charts on devices, links, UAVs and logged figures. Each is offered only if the run has something to show."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from airloom.charts import bars, curves
from airloom.charts.chart import Chart
from airloom.charts.parts import Size
from airloom.charts.theme import BLACK, BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION, YELLOW
from airloom.charts.words import device_noun
from airloom.report.record import Record
from airloom_core.arrays import Array
from airloom_core.errors import BadInput

Drawing = Callable[[Size], Chart]
Offers = Iterator[tuple[str, Drawing]]
"""Charts by name, which are drawn once it is known how many share a row."""

_FAILURES = {
    "lost": ("Lost", VERMILION),
    "cut_off": ("Cut off", ORANGE),
    "rejected": ("Rejected", BLACK),
    "dropout": ("Dropped out", GREY),
    "late": ("Too late", YELLOW),
    "truncated": ("Deep fade", PURPLE),
    "out_of_reach": ("Out of reach", SKY),
    "empty": ("Battery empty", GREEN),
}
_SUM_COLUMNS = {"sum_error": "Measured error", "noise_variance": "Noise alone"}
_MOST_UAV_LINES = 8


def _lines(
    run: Record, series: Mapping[str, Array], title: str, label: str, unit: str = "", **axis: Any
) -> Drawing:
    known = {name: values for name, values in series.items() if np.isfinite(values).any()}
    return partial(curves.over_rounds, run.rounds["round"], known, title, label, unit, **axis)


def _per_round(
    run: Record, spans: Mapping[str, Array], colours: Mapping[str, str], title: str, label: str
) -> Drawing:
    """From the block tally's sums over spans of rounds."""
    span, rounds = run.blocks().grid_rounds, len(run.rounds)
    lengths = np.diff(np.arange(0, rounds, span), append=rounds)
    means = {name: np.pad(sums, (0, len(lengths)))[: len(lengths)] / lengths for name, sums in spans.items()}
    return partial(curves.stacked, means, colours, span, rounds, title, label)


def devices(run: Record) -> Offers:
    rounds, tally, noun = run.rounds, run.devices(), device_noun(run.scenario)
    if not tally.turns.any():
        return
    counts = {
        "Free" if run.scenario.buffer else "Available": rounds["available"],
        "Selected": rounds["scheduled"],
        # A round that finds the target met asks for no updates, so none of them failed.
        "Used": np.where(rounds["status"] == b"stopped", np.nan, rounds["delivered"]),
    }
    if any((values < run.scenario.devices.count).any() for values in counts.values()):
        yield "participation", _lines(run, counts, "Who took part", f"{noun.capitalize()}s")
        turns = {"Used": tally.used, "Not used": (tally.turns - tally.used).clip(0)}
        turns, colours = (
            {name: own for name, own in turns.items() if own.any()},
            {"Used": BLUE, "Not used": ORANGE},
        )
        yield "selection", partial(bars.by_device, turns, colours, noun, "Turns", "Who was selected")
    if np.isfinite(tally.battery_j).any():
        yield "batteries", _batteries(run)
    if (rounds["staleness"] > 0).any():
        yield "staleness", _lines(run, {"": rounds["staleness"]}, "Mean staleness", "Steps")
        if uploads := run.blocks().staleness:
            yield "staleness_histogram", partial(bars.staleness, uploads)
    if run.has("epsilon"):
        title = f"Privacy spent, at δ = {run.scenario.privacy.delta:g}"
        yield "epsilon", _lines(run, {"": rounds["epsilon"]}, title, "Largest privacy loss ε")


def _batteries(run: Record) -> Drawing:
    from airloom_core.world.fleet import Fleet

    tally, noun = run.devices(), device_noun(run.scenario)
    left_j = tally.battery_j
    with suppress(BadInput):  # devices.table may be gone; only the devices that never worked need it
        left_j = np.where(np.isnan(left_j), Fleet.of(run.scenario).battery_j, left_j)
    joules = {"Left": np.nan_to_num(left_j, posinf=0), "Spent": tally.compute_j + tally.radio_j}
    return partial(bars.joules_by_device, joules, {"Left": BLUE, "Spent": ORANGE}, noun, "Batteries")


def links(run: Record) -> Offers:
    rounds, blocks, noun = run.rounds, run.blocks(), device_noun(run.scenario)
    yield from _band(run)
    if failed := {status: about for status, about in _FAILURES.items() if blocks.statuses[status].any()}:
        shown = {"delivered": ("Delivered", BLUE)} | failed
        spans = {name: blocks.statuses[status] for status, (name, _) in shown.items()}
        yield (
            "outcomes",
            _per_round(run, spans, dict(shown.values()), "Delivered and failed uploads", "Turns a round"),
        )
    if blocks.retransmissions.any():
        spans, colours = {"Packets": blocks.retransmissions}, {"Packets": VERMILION}
        yield (
            "lost_packets",
            _per_round(run, spans, colours, "Packets lost and sent again", "Packets a round"),
        )
    if (rounds["downlink_s"] > 0).any():
        yield "downlink", _lines(run, {"": rounds["downlink_s"]}, "The model's broadcast", "Time", "s")
    if (rounds["missed_broadcast"] > 0).any():
        missed = {"": rounds["missed_broadcast"]}
        yield "missed_broadcast", _lines(run, missed, "Who missed the broadcast", f"{noun.capitalize()}s")


def _band(run: Record) -> Offers:
    channel, given_hz, tally = run.scenario.channel, run.rounds["bandwidth_hz"], run.devices()
    if channel.uplink != "digital" or not channel.total_bandwidth_hz or not tally.hertz_seconds.any():
        return
    if np.isfinite(given_hz).any() and not np.allclose(given_hz, channel.total_bandwidth_hz):
        band = {
            "Given to devices": given_hz,
            "Whole band": np.full(len(given_hz), channel.total_bandwidth_hz),
        }
        yield "band", _lines(run, band, "The band in each round", "Band", "Hz")
    shares = 100 * tally.hertz_seconds / (channel.total_bandwidth_hz * run.rounds["virtual_time_s"][-1])
    title, noun = f"Use of the band: {shares.sum():.3g}% in all", device_noun(run.scenario)
    yield "band_by_device", partial(bars.by_device, {"": shares}, {"": BLUE}, noun, "Band × time (%)", title)


def sums(run: Record, logged: Mapping[str, Array]) -> Offers:
    if errors := {name: logged[column] for column, name in _SUM_COLUMNS.items() if column in logged}:
        label = "Mean squared error" if "sum_error" in logged else "Noise variance"
        yield "sum_error", _lines(run, errors, "Error of the average over the air", label, log=True)


def uavs(run: Record) -> Offers:
    rounds, tally, count = run.rounds, run.uavs(), run.scenario.uav_count
    if (rounds["propulsion_energy_j"] > 0).any():
        joules = {"UAVs' propulsion": rounds["propulsion_energy_j"], "Devices": rounds["energy_j"]}
        joules = {name: np.where(values > 0, values, np.nan) for name, values in joules.items()}
        yield (
            "propulsion",
            _lines(run, joules, "Propulsion and the devices' energy", "Energy so far", "J", log=True),
        )
    if count > 1:
        served = {"": run.blocks().by_station[1 : 1 + count]}
        yield (
            "blocks_by_uav",
            partial(bars.by_device, served, {"": VERMILION}, "UAV", "Blocks", "What each UAV received"),
        )
        joules = {"Propulsion": tally.propulsion_j, "Backhaul": tally.backhaul_j}
        if joules := {name: values for name, values in joules.items() if values.any()}:
            colours = {"Propulsion": BLUE, "Backhaul": ORANGE}
            yield (
                "energy_by_uav",
                partial(bars.joules_by_device, joules, colours, "UAV", "Energy of each UAV"),
            )
    if np.isfinite(tally.rows["battery_j"]).any():
        numbers, place = np.unique(tally.rows["round"], return_inverse=True)
        left_j = np.full((count, len(numbers)), np.nan)
        left_j[tally.rows["uav"], place] = tally.rows["battery_j"]
        series = {f"UAV {uav}": own for uav, own in enumerate(left_j)}
        if count > _MOST_UAV_LINES:
            series = {"Most": np.fmax.reduce(left_j), "Least": np.fmin.reduce(left_j)}
        yield (
            "uav_batteries",
            partial(curves.over_rounds, numbers, series, "The UAVs' batteries", "Energy left", "J"),
        )


def logged_figures(run: Record, logged: Mapping[str, Array]) -> Offers:
    for name, values in logged.items():
        if name not in (*_SUM_COLUMNS, "solver_wall_time_s"):
            yield f"logged_{name}", _lines(run, {"": values}, name, f"{name:.30}", zero=False)
