"""summary.json and model.npz: what a run came to."""

import hashlib
import json
import platform
import sys
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from airloom_core.arrays import Float32Array
from airloom_core.datasets.dataset import Dataset
from airloom_core.errors import BadInput
from airloom_core.formats.folder import FORMAT_VERSION, RunFolder, replacing
from airloom_core.formats.reader import NUMBER, Tail, latest, rounds_of
from airloom_core.formats.records import RoundRow
from airloom_core.learning.catalogue import Shape
from airloom_core.provenance import NUMERIC_LIBRARIES, installed_version
from airloom_core.scenario.assumptions import assumptions
from airloom_core.scenario.schema import Scenario

_LIBRARIES = ("airloom", *NUMERIC_LIBRARIES, "grpcio", "protobuf")


def versions() -> dict[str, str]:
    used = [*_LIBRARIES, *({"torch"} & sys.modules.keys())]
    return {"python": platform.python_version()} | {name: installed_version(name) for name in used}


@cache
def processor() -> str:
    """The kind of CPU as numpy's BLAS sees it, which decides how sums are rounded."""
    from threadpoolctl import threadpool_info  # importing it changes the environment

    kernels = {
        str(library.get("architecture", library["internal_api"]))
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    return " ".join([platform.machine(), *sorted(kernels)])


def summarise(scenario: Scenario, status: str, last: RoundRow, error: str | None = None) -> dict[str, Any]:
    """The summary of a run whose last recorded round is `last`."""
    propulsion_j = last.propulsion_energy_j
    # Runs of format version 1 did not record the energy of hovering.
    if propulsion_j is None and scenario.uses_relay and scenario.relay.hover_power_w:
        propulsion_j = scenario.relay.hover_power_w * last.virtual_time_s
    return {
        "format_version": FORMAT_VERSION,
        "status": status,
        "error": error,
        "devices": scenario.devices.count,
        "accuracy": last.accuracy,
        "loss": last.loss,
        **dict.fromkeys(scenario.evaluation.columns),
        "rounds": last.round,
        "blocks_used": last.blocks_used,
        "samples_received": last.samples_received,
        "energy_j": last.energy_j,
        "compute_energy_j": last.compute_energy_j,
        "radio_energy_j": last.radio_energy_j,
        "hover_energy_j": propulsion_j,
        "planned_energy_j": None,
        "deadline_met": None,
        "target": None,
        "target_met": None,
        "epsilon": last.epsilon,
        "virtual_time_s": last.virtual_time_s,
        "wall_time_s": last.wall_time_s,
        "model_sha256": None,
        "data_fingerprint": None,
        "assumptions": assumptions(scenario),
        "notes": [],
        "versions": versions(),
        "processor": processor(),
    }


def save_model(folder: RunFolder, weights: Float32Array, dataset: Dataset) -> str:
    """Write the weights with what is needed to use them, and give their SHA-256."""
    about = {
        "format_version": FORMAT_VERSION,
        "shape": Shape.of(dataset).arguments(),
        "classes": dataset.classes,
        "encoding": dataset.encoding.to_json(),
    }
    with replacing(folder.model) as file:
        np.savez(file, weights=weights, about=json.dumps(about))
    return model_sha256(weights)


def model_sha256(weights: Float32Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(weights, "<f4").data).hexdigest()


def summary_as_left(folder: RunFolder, scenario: Scenario, error: BaseException | None) -> dict[str, Any]:
    """The summary of whatever the folder holds, after an attempt that ended with `error` and wrote none."""
    summary = folder.summary()
    if summary and (summary["status"] == "completed" or isinstance(error, BadInput)):
        return summary
    summary = summary or summarise_records(folder, scenario)
    return summary | {"status": "failed", "error": str(error)} if isinstance(error, Exception) else summary


def summarise_records(folder: RunFolder, scenario: Scenario) -> dict[str, Any]:
    """The summary of a run whose AP left none, from the whole rows of rounds.csv."""
    last = RoundRow()
    with suppress(BadInput):
        for rows in rounds_of(folder.path).batches():
            last = latest(rows, last)
    return summarise(scenario, "interrupted", last) | last_metrics(folder, scenario)


def last_metrics(folder: RunFolder, scenario: Scenario) -> dict[str, float | None]:
    """The figures that `[evaluation]` adds, as the last evaluation in rounds.csv has them."""
    columns = scenario.evaluation.columns
    figures: dict[str, float | None] = dict.fromkeys(columns)
    if columns:
        with suppress(BadInput):
            for rows in Tail(folder.path / "rounds.csv", dict.fromkeys(["loss", *columns], NUMBER)).batches():
                for row in rows[np.isfinite(rows["loss"])][-1:]:
                    figures = {name: float(row[name]) if np.isfinite(row[name]) else None for name in columns}
    return figures
