"""What metrics cost: the same runs without them, and with a scrape every second.

Runs alternate, and the least wall time of each kind counts. The exit status is 1 if a target is missed.
"""

import argparse
import http.client
import json
import socket
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

MOST_COST = 0.05
MOST_SCRAPE_BYTES = 100_000
JOBS = {
    "1,000 devices, digits": ["--set=devices.count=1000", "--set=training.rounds=30"],
    "10 devices, digits": ["--set=training.rounds=1500"],
}


def measure(job: list[str], scraped: bool) -> tuple[float, int]:
    """The run's wall time, and the bytes of the largest scrape."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "job.toml").write_text("relay.share = 0.3")
        command = [sys.executable, "-m", "airloom", "run", "job.toml", *job, "--out=out", "--no-report"]
        command += [f"--metrics-port={port}"] if scraped else []
        size = 0
        with subprocess.Popen(
            command, cwd=scratch, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as run:
            while scraped and run.poll() is None:
                with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
                    client.request("GET", "/metrics")
                    size = max(size, len(client.getresponse().read()))
                with suppress(subprocess.TimeoutExpired):
                    run.wait(1)
        if run.returncode:
            raise subprocess.CalledProcessError(run.returncode, command)
        return json.loads(Path(scratch, "out/summary.json").read_text())["wall_time_s"], size


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="runs of each kind")
    runs, missed = parser.parse_args().runs, False
    print(f"targets: under {MOST_COST:.0%} more wall time, and a scrape under {MOST_SCRAPE_BYTES // 1000} kB")
    for name, job in JOBS.items():
        plain, scraped = zip(*((measure(job, False), measure(job, True)) for _ in range(runs)), strict=True)
        wall_s, size = min(plain)[0], max(size for _, size in scraped)
        cost = min(scraped)[0] / wall_s - 1
        print(f"{name:24}{wall_s:6.2f} s without, {cost:+.1%} with; a scrape is {size / 1000:.1f} kB")
        missed |= cost >= MOST_COST or size >= MOST_SCRAPE_BYTES
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
