"""What a page says, as JSON for assets/page.js, which shows every string as text."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from airloom.charts import words
from airloom.charts.theme import COLOURS
from airloom.charts.words import count, figure
from airloom.loading import bundled
from airloom.report import panels
from airloom.report.record import Record
from airloom_core.formats.identity import paths_of
from airloom_core.scenario.files import read_toml, result_keys
from airloom_core.scenario.schema import Scenario

Content = dict[str, Any]

_FAULTS = {
    "dropout": "unused, as the device dropped out",
    "late": "unused, as the device was too late",
    "truncated": "unused, as the device was in a deep fade",
    "cut_off": "cut off by a time limit, or by the run's end",
    "lost": "lost, as the SINR was too low",
    "out_of_reach": "unused or cut off, as the device was out of reach",
    "empty": "unused or cut off, as the device's battery was empty",
    "rejected": "rejected, as not finite or of the wrong shape",
}
_ENDINGS = {
    "failed": "The run failed. This is what it recorded.",
    "interrupted": "The run was interrupted. `airloom resume` goes on from its last checkpoint.",
    "unfinished": "The run is still going, or was killed. This is what it has recorded.",
}
# Every JavaScript object has these, and Vega fails on a series that is named as one of them.
_JAVASCRIPT_NAMES = re.compile(
    r"constructor|__\w+__|to(Locale)?String|valueOf|hasOwnProperty|isPrototypeOf|propertyIsEnumerable"
)
_MOST_VEHICLES = 20


def named(folders: Sequence[Path]) -> dict[str, Record]:
    """The runs, each once, by the shortest ends of their paths that tell them apart."""
    paths = {folder.resolve(): folder for folder in folders}
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    return {_printable(str(Path(*path.parts[-depth:]))): Record(given) for path, given in paths.items()}


def _printable(name: str) -> str:
    if _JAVASCRIPT_NAMES.fullmatch(name):
        return f"{name}/"
    return name if name.isprintable() else repr(name)[1:-1]


def of_run(run: Record) -> Content:
    summary, scenario, drawn = run.summary, run.scenario, panels.of_run(run, own_samples=False)
    facts = [f"{words.senders(run.sender_count(), scenario)} heard", f"{scenario.channel.uplink} uplink"]
    defaults = _settings(Scenario())
    changed = [[key, value] for key, value in _settings(scenario).items() if value != defaults[key]]
    chosen, derived = (
        [row for row in changed if (row[0] in scenario.derived) == was] for was in (False, True)
    )
    made = [
        ["model_sha256", summary["model_sha256"] or "none"],
        ["wall time", f"{summary['wall_time_s']:.1f} s"],
    ]
    made += [[f"{module}.py", digest] for module, digest in scenario.code_sha256.items()]
    if scenario.description and scenario.description not in _bundled_descriptions():
        made.insert(0, ["description in its file", scenario.description])
    versions = dict(summary.get("versions") or {})
    made.append(["versions", ", ".join(f"{name} {version}" for name, version in versions.items())])
    return {
        "title": _printable(run.name),
        "status": summary["status"],
        "lead": words.outline(scenario),
        "facts": ["digital twin" if scenario.is_twin else scenario.loop, *facts, f"seed {scenario.seed}"],
        "alert": "\n\n".join(filter(None, [_ENDINGS.get(summary["status"]), summary["error"]])),
        "tiles": _tiles(run),
        "sections": _sections(drawn),
        "details": _vehicles(run),
        "notes": [*_faults(run), *map(str, summary["notes"]), *drawn.notes],
        "lists": [
            {"title": "Settings that differ from the defaults", "rows": chosen},
            {"title": "Values that the run worked out", "rows": derived},
            {"title": "Provenance", "rows": made},
        ],
    }


@cache
def _bundled_descriptions() -> set[str]:
    return {read_toml(path).get("description", "") for path in bundled().values()}


def of_runs(runs: Mapping[str, Record]) -> Content:
    settings = [_settings(run.scenario) for run in runs.values()]
    varied = [key for key in settings[0] if len({own[key] for own in settings}) > 1]
    scores = [_scores(run) for run in runs.values()]
    headings = [heading for heading in scores[0] if any(own[heading] for own in scores)]
    in_table = varied if len(varied) <= 3 else []
    rows = [
        [name, *(own[key] for key in in_table), *(score[heading] or "–" for heading in headings)]
        for name, own, score in zip(runs, settings, scores, strict=True)
    ]
    colours = [COLOURS[place % len(COLOURS)] for place in range(len(runs))]
    notes = [
        f"{name}: {note}"
        for name, run in runs.items()
        for note in [run.summary["error"], *run.summary["notes"]]
        if note
    ]
    differing = {
        "title": "Settings that differ",
        "head": ["setting", *runs],
        "rows": [[key, *(own[key] for own in settings)] for key in varied],
    }
    return {
        "title": f"{count(len(runs), 'run')} compared",
        "lead": f"They differ in {count(len(varied), 'setting')}."
        if varied
        else "Their settings are the same.",
        "table": {"head": ["Run", *in_table, *headings], "rows": rows, "colours": colours},
        "sections": _sections(panels.of_runs(runs)),
        "notes": notes,
        "details": differing if varied != in_table else None,
    }


def _vehicles(run: Record) -> Content | None:
    if not run.vehicles().by_route.any():
        return None
    head, *rows = run.vehicles().table(_MOST_VEHICLES)
    everyone = len(rows) == run.scenario.devices.count
    which = "Each vehicle" if everyone else f"The {len(rows)} vehicles that used most energy"
    return {"title": f"{which}, metered and planned", "head": head, "rows": rows}


def _sections(drawn: panels.Panels) -> list[Content]:
    return [
        {"title": title, "charts": [{"name": name, "spec": chart.spec} for name, chart in charts.items()]}
        for title, charts in drawn.sections.items()
        if charts
    ]


def _settings(scenario: Scenario) -> dict[str, str]:
    """Files go by their names alone, so that a shared report shows nobody's folders."""
    settings = {key: value for key, value in result_keys(scenario).items() if key != "code_sha256"}
    settings |= {key: _printable(path.name) for key, path in paths_of(scenario).items()}
    return {key: f"{words.setting(value):.200}" for key, value in settings.items()}


def _scores(run: Record) -> dict[str, str | None]:
    summary, twin = run.summary, run.scenario.is_twin

    def shown(key: str) -> str | None:
        return None if summary[key] is None else figure(summary[key])

    return {
        "Status": summary["status"],
        "Accuracy": None if summary["accuracy"] is None else f"{summary['accuracy']:.2%}",
        "Loss": shown("loss"),
        "Rounds": shown("rounds"),
        "Blocks": shown("blocks_used"),
        "Time (s)": shown("virtual_time_s"),
        "Energy (J)": shown("energy_j"),
        "Planned (J)": shown("planned_energy_j"),
        "Deadline": words.verdict(summary["deadline_met"]) if twin else None,
        "Target": words.verdict(summary["target_met"]) if twin else None,
    }


def _tiles(run: Record) -> list[Content]:
    summary, scenario, scores = run.summary, run.scenario, _scores(run)

    def tile(label: str, value: str | None, detail: str, good: bool | None = None) -> Content:
        return {"label": label, "value": value or "–", "detail": detail, "good": good}

    split, blocks = f"on the {scenario.evaluation.split} split", count(summary["blocks_used"], "block")
    tiles = [
        tile("Accuracy", scores["Accuracy"], f"loss {scores['Loss']} {split}")
        if scores["Accuracy"]
        else tile("Loss", scores["Loss"], split),
        tile("Rounds", scores["Rounds"], blocks)
        if summary["samples_received"] is None
        else tile("Samples", figure(summary["samples_received"]), blocks),
        tile("Energy", words.joules(summary["energy_j"]), words.energy_split(summary)),
    ]
    if summary["planned_energy_j"]:
        tiles.append(tile("Planned", words.planned(summary), words.against_plan(summary)))
    if summary.get("epsilon") is not None:
        tiles.append(
            tile("Privacy", f"ε = {figure(summary['epsilon'])}", f"at δ = {scenario.privacy.delta:g}")
        )
    time = f"{scores['Time (s)']} s"
    if scenario.twin.deadline_s is None:
        return [*tiles, tile("Virtual time", time, f"{summary['wall_time_s']:.1f} s of wall time")]
    deadline = f"deadline of {figure(scenario.twin.deadline_s)} s"
    if summary["deadline_met"] is not None:
        deadline += f" {scores['Deadline']}"
    tiles.append(tile("Virtual time", time, deadline, summary["deadline_met"]))
    if summary["target_met"] is not None:
        tiles.append(
            tile(
                "Target",
                words.verdict(summary["target_met"]).capitalize(),
                words.target(summary),
                summary["target_met"],
            )
        )
    return tiles


def _faults(run: Record) -> list[str]:
    blocks, uavs = run.blocks(), run.scenario.uav_count
    turns = {status: int(spans.sum()) for status, spans in blocks.statuses.items()}
    given = count(sum(turns.values()), "turn")
    faults = [f"{turns[status]:,} of {given} {text}" for status, text in _FAULTS.items() if turns[status]]
    if again := int(blocks.retransmissions.sum()):
        faults.append(f"{count(again, 'packet')} sent again")
    if missed := int(np.nansum(run.rounds["missed_broadcast"])):
        faults.append(f"a device missed the model's broadcast {count(missed, 'time')}")
    if blocks.handovers:
        faults.append(f"{count(blocks.handovers, 'handover')} from one station to another")
    if uavs and (out := int((run.rounds["uav_out"] > 0).sum())):
        faults.append(f"{'the UAV' if uavs == 1 else 'at least one UAV'} was out for {count(out, 'round')}")
    if hover_j := run.summary["hover_energy_j"]:
        who = "the UAVs" if uavs > 1 else "the UAV"
        faults.append(
            f"{who} spent {words.joules(hover_j)} on propulsion, which is not in the devices' energy"
        )
    return faults
