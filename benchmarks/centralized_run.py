"""A whole run of the paper's policy over gRPC, against refitting scikit-learn's SVC after every sample.

Airloom's time is the wall time of the command, from starting Python to its exit. SVC is fitted on the very samples
that the AP learned from, at some of the run's steps; the rest are interpolated. The exit status is 1 if a target is
missed.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from itertools import groupby
from pathlib import Path

import numpy as np
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import airloom
from airloom_core.channel.analog import Combiner, add_noise
from airloom_core.datasets.loading import load
from airloom_core.datasets.partition import partition
from airloom_core.learning.svm.model import Svm
from airloom_core.randomness import Purpose, generator

LEAST_RATIO = 100
LEAST_AGREEMENT = 0.999


def timed_run(out: Path, blocks: int) -> float:
    command = [sys.executable, "-m", "airloom", "run", "importance-centralized", "--no-report"]
    start = time.perf_counter()
    subprocess.run(
        [*command, "--set", f"allocation.blocks={blocks}", "--out", out], check=True, capture_output=True
    )
    return time.perf_counter() - start


def learned_samples(result: airloom.Result) -> tuple[np.ndarray, np.ndarray]:
    """What the AP learned from, made again from the run's blocks and its keyed noise."""
    scenario, dataset = result.scenario, load(result.scenario)
    unsent = [iter(shard) for shard in partition(dataset, scenario)]
    with (result.folder / "transmissions.csv").open(newline="") as file:
        rounds = [list(copies) for _, copies in groupby(csv.DictReader(file), lambda copy: copy["round"])]
    features, labels = [], []
    for copies in rounds[: result.samples_received]:
        device, received = int(copies[0]["device"]), []
        row = next(unsent[device])
        for copy in copies:
            snr = 10 ** (float(copy["snr_db"]) / 10)
            rng = generator(scenario.seed, Purpose.NOISE, device, 0, int(copy["block"]))
            received.append((add_noise(dataset.train.features(slice(row, row + 1))[0], snr, rng), snr))
        combined = Combiner(True, *received[0])
        for later in received[1:]:
            combined.add(*later)
        features.append(combined.values)
        labels.append(dataset.train.labels[row])
    return np.array(features, np.float64), np.array(labels)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="timed runs, of which the median counts")
    parser.add_argument("--refits", type=int, default=12, help="steps at which SVC is fitted")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        timed_run(Path(scratch, "first"), 50)  # compiles the kernels and caches the data
        own_s = np.median([timed_run(Path(scratch, str(n)), 4000) for n in range(arguments.runs)])
        result = airloom.Result(Path(scratch, "0"))
        features, labels = learned_samples(result)
        with np.load(result.folder / "model.npz") as model:
            weights = model["weights"]

    sizes, seconds = np.linspace(20, len(labels), arguments.refits).astype(int), []
    with threadpool_limits(1):
        for size in sizes:
            start = time.process_time()
            peer = SVC(kernel="linear").fit(features[:size], labels[:size])
            seconds.append(time.process_time() - start)
    peer_s = np.exp(np.interp(np.log(np.arange(20, len(labels) + 1)), np.log(sizes), np.log(seconds))).sum()
    test = load(result.scenario).test.features()
    agreement = (Svm(test.shape[1], 10).predict(weights, test) == peer.predict(test)).mean()

    print(f"{len(labels):,} samples in 4,000 blocks, accuracy {result.accuracy:.2%}")
    print(f"SVC refits  {peer_s:8.1f} s CPU, estimated from {len(sizes)} of them")
    print(f"Airloom     {own_s:8.2f} s wall, of which the run itself took {result.wall_time_s:.2f} s")
    print(f"{peer_s / own_s:.0f}× faster (target {LEAST_RATIO}×)")
    print(f"predictions agree on {agreement:.2%} (target {LEAST_AGREEMENT:.1%})")
    return int(peer_s / own_s < LEAST_RATIO or agreement < LEAST_AGREEMENT)


if __name__ == "__main__":
    sys.exit(main())
