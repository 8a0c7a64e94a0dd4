"""Wall time of a one-round run on local processes and on an embedded Ray: a process's first, and later ones."""

import tempfile
import time
from pathlib import Path
from statistics import median

import airloom

RUNS = 6


def wall_time_s(runtime: str, out: Path) -> float:
    start = time.perf_counter()
    airloom.run({"training.rounds": 1}, out=out, runtime=runtime, hosts=2, report=False, progress=False)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for runtime in ("local", "ray"):
            first, *later = (wall_time_s(runtime, Path(scratch, f"{runtime}-{run}")) for run in range(RUNS))
            print(f"{runtime:<6} first run {first:.2f} s, later runs {median(later):.2f} s")


if __name__ == "__main__":
    main()
