"""What steering a run from Python costs: an episode against an ordinary run, and `Env.reset` in rounds.

The jobs alternate, on the digits with 10 devices and one host. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import tempfile
import time
from statistics import median

import numpy as np

import airloom

LEAST_RATE = 0.6
MOST_ROUNDS_FOR_A_RESET = 30
QUIET = {"hosts": 1, "progress": False, "report": False}


def round_s(result: airloom.Result) -> float:
    return float(np.diff(result.table("rounds").wall_time_s).mean())


def ordinary_round_s(rounds: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return round_s(airloom.run({}, {"training.rounds": rounds}, out=folder, **QUIET))


def episode_round_s(rounds: int) -> float:
    with (
        tempfile.TemporaryDirectory() as folder,
        airloom.Episode({}, {"training.rounds": rounds}, out=folder, **QUIET) as episode,
    ):
        while not episode.done:
            episode.step(airloom.Orders(episode.observation.devices))
        return round_s(episode.result)


def reset_s(env: airloom.Env) -> float:
    """In the middle of an episode, which must be ended first."""
    env.step(env.action_space.sample())
    began = time.perf_counter()
    env.reset()
    return time.perf_counter() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=7)
    given = parser.parse_args()
    with airloom.Env({}) as env:
        env.reset()
        times_s = [
            (ordinary_round_s(given.rounds), episode_round_s(given.rounds), reset_s(env))
            for _ in range(given.repeats)
        ]
    ordinary, steered, reset = map(median, zip(*times_s, strict=True))
    print(f"a round: {ordinary * 1e3:.2f} ms in an ordinary run, {steered * 1e3:.2f} ms in an episode")
    print(f"an episode's rate: {ordinary / steered:.2f} of an ordinary run's (target: {LEAST_RATE} or more)")
    print(
        f"reset: {reset * 1e3:.0f} ms, or {reset / steered:.1f} rounds (target: {MOST_ROUNDS_FOR_A_RESET} at most)"
    )
    return int(ordinary / steered < LEAST_RATE or reset / steered > MOST_ROUNDS_FOR_A_RESET)


if __name__ == "__main__":
    sys.exit(main())
