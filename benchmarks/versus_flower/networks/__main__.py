"""Time rounds of FedAvg with neural networks: 10 of 100 devices, 20 steps of 32 MNIST images, then the test set.

The peers are Flower's modes, pfl-research and a bare PyTorch loop. Needs Linux with user namespaces, `unshare`
and `ip`.
"""

import argparse
import os
import sys
from dataclasses import dataclass
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.versus_flower.contenders import AIRLOOM, write_data
from benchmarks.versus_flower.flower import MODES
from benchmarks.versus_flower.measure import running
from benchmarks.versus_flower.networks.contenders import BARE, PFL, PYTHONS, start
from benchmarks.versus_flower.networks.job import NetworkJob
from benchmarks.versus_flower.tables import markdown

NETWORKS = ("SmallCnn", "Dense", "LargeCnn", "ResNet", "Transformer")
TIMES_FLOWER = {"SmallCnn": 1.8, "Dense": 2.2, "LargeCnn": 1.15}
_NAMES = {mode: f"Flower, `{mode}`" for mode in MODES} | {PFL: "pfl-research", BARE: "bare PyTorch ÷ cores"}
_CORES = len(os.sched_getaffinity(0))
_PATIENCE_S = 900


@dataclass(frozen=True)
class Timing:
    round_s: float
    """The median over the timed rounds."""
    cpu_s: float
    """Of all the processes together, in a mean round."""
    launch_s: float
    memory_mb: float
    accuracy: float
    """After the fewest rounds that any run plays. It shows that all contenders learn alike."""


def timed(contender: str, job: NetworkJob, rounds: int, seconds: float) -> Timing:
    """Time whole rounds after the first, until there are `rounds` of them and `seconds` have passed."""
    with running(contender, job, start, _PATIENCE_S) as run:
        while not (first := run.rounds_ended()):
            run.wait(0.02)
        launch_s, cpu_s, ended = run.age_s, run.cpu_s(), first
        while ended < first + rounds or run.age_s < launch_s + seconds:
            while run.rounds_ended() == ended:
                run.wait(0.02)
            ended = run.rounds_ended()
        cpu_s, rows = (run.cpu_s() - cpu_s) / (ended - first), run.rows()
        round_s = median(np.diff([float(row["wall_time_s"]) for row in rows]).tolist())
        round_s /= _CORES if contender == BARE else 1
        return Timing(round_s, cpu_s, launch_s, run.memory_mb(), float(rows[rounds]["accuracy"]))


def report(timings: dict[str, dict[str, Timing]], rounds: int) -> str:
    header = "network", "contender", "s a round", "× Airloom's time", "CPU s a round", "launch s", "MB"
    rows = []
    for network, of_network in timings.items():
        for contender, timing in of_network.items():
            ratio = timing.round_s / of_network[AIRLOOM].round_s
            verdict = f"{ratio:.2f}"
            if contender in MODES and (target := TIMES_FLOWER.get(network)):
                verdict = f"**{verdict}**, target {target}" + " MISSED" * (ratio < target)
            figures = f"{timing.cpu_s:.3g}", f"{timing.launch_s:.0f}", f"{timing.memory_mb:,.0f}"
            name = _NAMES.get(contender, contender)
            rows.append((network, name, f"{timing.round_s:.3g}", verdict, *figures, f"{timing.accuracy:.0%}"))
    return markdown(f"Neural networks on {_CORES} cores", (*header, f"accuracy in round {rounds + 1}"), rows)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=NETWORKS)
    parser.add_argument("--peers", nargs="*", choices=PYTHONS, default=["simulation", PFL, BARE])
    parser.add_argument("--rounds", type=int, default=3, help="fewest timed in a run; default: %(default)s")
    parser.add_argument("--seconds", type=float, default=4, help="least timed in a run; default: %(default)s")
    options = parser.parse_args()
    if not 1 <= options.rounds <= 30 or not 0 <= options.seconds <= 100:
        parser.error("--rounds must be from 1 to 30, and --seconds from 0 to 100")
    for peer in options.peers:
        if not PYTHONS[peer].exists():
            parser.error(f"there is no {PYTHONS[peer]}; `make bench-networks` sets it up")
    return options


def main() -> None:
    options, timings = _options(), {}
    with TemporaryDirectory() as data:
        write_data(NetworkJob.devices, data)
        for network in options.networks:
            timings[network] = {}
            for contender in (AIRLOOM, *options.peers):
                timing = timed(contender, NetworkJob(network, data, _CORES), options.rounds, options.seconds)
                timings[network][contender] = timing
                print(f"{network}: {contender}: {timing}", file=sys.stderr)
    print(report(timings, options.rounds))


if __name__ == "__main__":
    main()
