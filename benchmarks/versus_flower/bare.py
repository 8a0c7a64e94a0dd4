"""The floor: one process, with no wire, channel or framework. Its clock counts the training steps alone."""

import sys
import time

from benchmarks.versus_flower.job import Job


def main(job: Job) -> None:
    weights, training_s = job.initial(), 0.0
    job.record(0, weights)
    for round in range(1, job.rounds + 1):
        total, samples = job.initial(), 0
        for device in range(job.devices):
            start = time.perf_counter()
            trained, size = job.train(weights, device, round)
            training_s += time.perf_counter() - start
            total += size * trained
            samples += size
        weights = total / samples
        job.record(round, weights, training_s)


if __name__ == "__main__":
    main(Job.from_json(sys.argv[1]))
