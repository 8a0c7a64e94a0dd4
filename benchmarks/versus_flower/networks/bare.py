"""The floor: the user's own PyTorch loop on one core, with no wire, channel or framework."""

import sys

import numpy as np

from benchmarks.versus_flower.networks.job import NetworkJob


def main(job: NetworkJob) -> None:
    weights, rng = job.initial(), np.random.default_rng(0)
    for round in range(1, job.rounds + 1):
        picked = rng.choice(job.devices, job.per_round, replace=False).tolist()
        weights = sum(job.train(weights, device, round)[0] for device in picked) / len(picked)
        job.record(round, weights)


if __name__ == "__main__":
    main(NetworkJob.from_json(sys.argv[1]))
