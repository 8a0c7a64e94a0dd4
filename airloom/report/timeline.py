"""What each device did when, in the first rounds of a federated run."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from airloom.charts.activity import STRETCH, activity
from airloom.charts.chart import Chart
from airloom.charts.words import count, device_noun
from airloom.report.record import Record
from airloom.report.tally import STATUS
from airloom_core.arrays import Array
from airloom_core.formats.reader import NUMBER, Tail

_TURNS, _FEWEST_ROUNDS, _MOST_ROUNDS = 90, 2, 20
_MOST_LANES, _MOST_STRETCHES = 30, 600
_LATER_ROUNDS = 2000
"""With a buffer, a job's row is in the round in which it ends, which may be this much later."""
_ACTIVITIES = ("Waits", "Receives", "Computes", "Sends", "Sends in vain")


def _first_rows(path: Path, rounds: int, end_s: float, columns: dict[str, str]) -> Array:
    """The rows of the first `rounds` that began before `end_s`."""
    tail = Tail(path, {"round": "i8", "device": "i8", "start_s": NUMBER} | columns)
    parts = [np.empty(0, tail.dtype)]
    for rows in tail.batches():
        parts.append(rows[(rows["round"] <= rounds) & (rows["start_s"] < end_s)])
        if rows["round"][-1] > rounds:
            break
    return np.concatenate(parts)


def _joined(stretches: list[tuple[int, float, float]], until_s: float) -> Array:
    """One stretch for those of a device that follow each other without a gap, as its blocks may."""
    kept: list[tuple[int, float, float]] = []
    for device, start_s, end_s in sorted(stretches):
        if kept and kept[-1][0] == device and math.isclose(kept[-1][2], start_s):
            start_s = kept.pop()[1]
        kept.append((device, start_s, min(end_s, until_s)))
    return np.array(sorted(kept, key=lambda stretch: stretch[1])[:_MOST_STRETCHES], STRETCH)


def _stretches(run: Record, jobs: Array, sent: Array, until_s: float) -> dict[str, Array]:
    found: dict[str, list[tuple[int, float, float]]] = {name: [] for name in _ACTIVITIES}
    uploads = defaultdict(list)
    for number, device, start_s, airtime_s, payload, status in sent.tolist():
        uploads[number, device].append((start_s, start_s + airtime_s, payload))
        found["Sends" if status == b"delivered" else "Sends in vain"].append(
            (device, start_s, start_s + airtime_s)
        )
    edges_s = np.append(0, run.rounds["virtual_time_s"][:_MOST_ROUNDS])
    for number, device, start_s, compute_s in jobs.tolist():
        own = sorted(upload for upload in uploads[number, device] if upload[0] >= start_s)
        before_s = min(compute_s, own[0][0] - start_s) if own else compute_s
        found["Computes"].append((device, start_s, start_s + before_s))
        if run.scenario.buffer:  # after its upload, a device is free for new orders
            found["Waits"].append((device, start_s, own[0][0] if own else start_s))
            continue
        found["Waits"].append((device, edges_s[number - 1], edges_s[number]))
        if run.rounds["downlink_s"][number - 1] > 0:
            found["Receives"].append((device, edges_s[number - 1], start_s))
        if own and own[0][2] == b"gradient":  # the local steps come between the two uploads
            end_s = next((upload[0] for upload in own if upload[2] == b"update"), edges_s[number])
            found["Computes"].append((device, max(end_s - (compute_s - before_s), own[0][1]), end_s))
    lasting = {name: [one for one in own if one[2] > one[1]] for name, own in found.items()}
    return {name: _joined(own, until_s) for name, own in lasting.items() if own}


def timeline(run: Record, width: int) -> dict[str, Chart]:
    """Nothing for a run without devices.csv, or whose rounds take no time."""
    turns = run.rounds["scheduled"][:_MOST_ROUNDS].cumsum()
    rounds = min(max(int(turns.searchsorted(_TURNS)) + 1, _FEWEST_ROUNDS), len(turns))
    ends_s = run.rounds["virtual_time_s"][:rounds]
    read = rounds + (_LATER_ROUNDS if run.scenario.buffer else 0)
    jobs = _first_rows(run.folder / "devices.csv", read, ends_s[-1], {"compute_s": NUMBER})
    if not len(jobs):
        return {}
    columns = {"airtime_s": NUMBER, "payload": "S8", "status": STATUS}
    sent = _first_rows(run.folder / "transmissions.csv", read, ends_s[-1], columns)
    working = np.unique(jobs["device"])
    last = working[:_MOST_LANES][-1]
    stretches = _stretches(run, jobs[jobs["device"] <= last], sent[sent["device"] <= last], ends_s[-1])
    noun = device_noun(run.scenario)
    about = f"The first {count(rounds, 'round')}; a line marks the end of each"
    if len(working) > _MOST_LANES:
        about += f". {_MOST_LANES} of the {len(working):,} {noun}s that worked in them"
    return {"timeline": activity(stretches, ends_s, noun, about, width)} if stretches else {}
