"""Time FedAvg of a logistic model on MNIST in Airloom, in Flower and in a bare numpy loop.

Light work is one 32-sample step a round, and heavy work 30 steps on the whole shard. The first repeat tries
each of Flower's modes, and the others use the fastest. Needs Linux with user namespaces, `unshare` and `ip`.
The exit status is 1 if the three do not reach the same weights on an ideal channel.
"""

import argparse
import sys
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.versus_flower.contenders import AIRLOOM, BARE, FLOWER_PYTHON, IDEAL, RELAYED, write_data
from benchmarks.versus_flower.flower import MODES
from benchmarks.versus_flower.job import STEPS_AND_BATCH, Job
from benchmarks.versus_flower.measure import final_weights, timed
from benchmarks.versus_flower.tables import WEIGHTS_TOLERANCE, Cell, report

_ENDLESS = 1_000_000
_CHECKED_ROUNDS = 3
_RELAYED_CELL = "light", 100


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    for name, choices, kind in (
        ("work", STEPS_AND_BATCH, str),
        ("devices", (10, 100, 1000), int),
        ("modes", MODES, str),
    ):
        parser.add_argument(f"--{name}", nargs="+", type=kind, choices=choices, default=list(choices))
    parser.add_argument("--repeats", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=2, help="timed in each run; default: %(default)s")
    options = parser.parse_args()
    if options.repeats < 1 or not 0 < options.seconds <= 100:
        parser.error("--repeats must be at least 1, and --seconds above 0 and at most 100")
    if not FLOWER_PYTHON.exists():
        parser.error(f"there is no {FLOWER_PYTHON}; `make bench` sets it up")
    return options


def _time(cell: Cell, job: Job, modes: list[str], seconds: float) -> None:
    """One repeat: each contender once, one after the other."""
    relayed = [RELAYED] if (cell.work, cell.devices) == _RELAYED_CELL else []
    for contender in (BARE, *relayed, AIRLOOM, *modes):
        on_trial = cell.modes and contender in MODES and contender not in cell.timings
        timing = timed(contender, job, seconds, cell.median(cell.best_mode) if on_trial else 0.0)
        cell.timings.setdefault(contender, []).append(timing)
        print(f"{cell}: {contender}: {timing}", file=sys.stderr)


def _compare_weights(cell: Cell, job: Job, ours: np.ndarray) -> None:
    expected = final_weights(BARE, job)
    for name, weights in (
        (AIRLOOM, ours),
        (f"Flower ({cell.best_mode})", final_weights(cell.best_mode, job)),
    ):
        cell.differences[name] = float(np.abs(weights - expected).max() / np.abs(expected).max())


def main() -> int:
    options = _options()
    cells = [Cell(work, devices) for devices in options.devices for work in options.work]
    with TemporaryDirectory() as data:
        for cell in cells:
            job = Job(cell.work, cell.devices, _ENDLESS, data, out="")
            short = replace(job, rounds=_CHECKED_ROUNDS)
            if cell.work == options.work[0]:
                write_data(job.devices, data)
            ours = final_weights(IDEAL, short)  # first, so that timed runs find Airloom's caches filled
            _time(cell, job, [mode for mode in MODES if mode in options.modes], options.seconds)
            for _ in range(options.repeats - 1):
                _time(cell, job, [cell.best_mode], options.seconds)
            if cell.devices == min(options.devices):
                _compare_weights(cell, short, ours)
    print(report(sorted(cells, key=lambda cell: options.work.index(cell.work))))
    return int(not all(gap <= WEIGHTS_TOLERANCE for cell in cells for gap in cell.differences.values()))


if __name__ == "__main__":
    sys.exit(main())
