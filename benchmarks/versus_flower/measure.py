"""One run of one contender, watched from outside through its rounds.csv."""

import csv
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import Popen
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil

from airloom_core.arrays import Array
from benchmarks.versus_flower.contenders import start
from benchmarks.versus_flower.job import Job

TRIAL_LAUNCH_S = 30
"""A mode on trial is stopped if its first round has not ended by then."""
_PATIENCE_S = 120
_MEMORY_EVERY_S = 0.25
_HOPELESS = 1.5
"""A mode on trial is stopped once its rounds prove this many times as long as the best mode's."""

Start = Callable[[str, Any, Path], Popen[bytes]]


@dataclass(frozen=True)
class Timing:
    rate: float
    """Updates per second after the first round. For a run stopped as hopeless, an upper bound, or 0 with no round."""
    launch_s: float
    """From launch to the end of the first round."""
    memory_mb: float
    """The peak of the PSS summed over all processes, as sampled until the first round's end and at the last."""
    hopeless: bool = False


class _Run:
    def __init__(self, contender: str, job: Any, home: Path, start: Start, patience_s: float) -> None:
        self._contender, self._log, self.out = contender, home / "log", home / "run"
        self._patience_s = patience_s
        self._launched = time.monotonic()
        self._process = start(contender, replace(job, out=str(self.out)), home)
        self._table = self.out / "rounds.csv"

    @property
    def age_s(self) -> float:
        return time.monotonic() - self._launched

    def rounds_ended(self) -> int:
        return max(0, self._table.read_bytes().count(b"\n") - 1) if self._table.exists() else 0

    def rows(self) -> list[dict[str, str]]:
        return list(csv.DictReader(self._table.read_text().split("\n")[:-1]))

    def memory_mb(self) -> float:
        total = 0
        for process in self._processes():
            with suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
        return total / 1e6

    def cpu_s(self) -> float:
        total = 0.0
        for process in self._processes():
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:2])
        return total

    def wait(self, seconds: float) -> None:
        if self._process.poll() is not None or self.age_s > self._patience_s:
            self.fail(
                "ended early" if self._process.returncode is not None else f"took over {self._patience_s} s"
            )
        time.sleep(seconds)

    def finish(self) -> None:
        if self._process.wait(self._patience_s):
            self.fail("failed")

    def fail(self, what: str) -> None:
        raise SystemExit(f"{self._contender} {what}:\n{self._log.read_text(errors='replace')[-3000:]}")

    def end(self) -> None:
        """The first process of the namespace takes all others with it, and `unshare` waits for that."""
        for first in self._processes()[:1]:
            with suppress(psutil.NoSuchProcess):
                first.kill()
        self._process.wait()

    def _processes(self) -> list[psutil.Process]:
        running = self._process.poll() is None
        return psutil.Process(self._process.pid).children(recursive=True) if running else []


@contextmanager
def running(
    contender: str, job: Any, start: Start = start, patience_s: float = _PATIENCE_S
) -> Iterator[_Run]:
    with TemporaryDirectory(prefix="b") as home:  # a short path, as Ray puts sockets under it
        run = _Run(contender, job, Path(home), start, patience_s)
        try:
            yield run
        finally:
            run.end()


def timed(contender: str, job: Job, seconds: float, best_rate: float = 0.0) -> Timing:
    """Time whole rounds after the first, until `seconds` have passed. `best_rate` puts a mode on trial."""
    longest_round_s = _HOPELESS * job.devices / best_rate if best_rate else math.inf
    with running(contender, job) as run:
        memory_mb, sample_at_s = 0.0, _MEMORY_EVERY_S
        while not run.rounds_ended():
            if run.age_s > sample_at_s:
                memory_mb, sample_at_s = max(memory_mb, run.memory_mb()), run.age_s + _MEMORY_EVERY_S
            if best_rate and run.age_s > TRIAL_LAUNCH_S:
                return Timing(0.0, math.inf, memory_mb, hopeless=True)
            run.wait(0.005)
        launch_s = run.age_s
        run.wait(seconds)
        while run.rounds_ended() < 2:
            if (waited_s := run.age_s - launch_s) > longest_round_s:
                return Timing(
                    job.devices / waited_s, launch_s, max(memory_mb, run.memory_mb()), hopeless=True
                )
            run.wait(0.05)
        rows = run.rows()
        if any(int(row.get("delivered", job.devices)) != job.devices for row in rows):
            run.fail("left devices out of a round")
        elapsed_s = float(rows[-1]["wall_time_s"]) - float(rows[0]["wall_time_s"])
        return Timing(job.devices * (len(rows) - 1) / elapsed_s, launch_s, max(memory_mb, run.memory_mb()))


def final_weights(contender: str, job: Job) -> Array:
    with running(contender, job) as run:
        run.finish()
        with np.load(run.out / "model.npz") as model:
            return np.asarray(model["weights"])
