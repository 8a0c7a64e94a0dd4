"""A learned scheduler against a random one, on new seeds: python compare.py [SEEDS [STEPS]]"""

import sys

from train import SCENARIO, observe, train

import airloom

agent = train(steps=int(sys.argv[2]) if sys.argv[2:] else 2048)
scores = {
    "PPO": lambda seen: agent.predict(observe(seen), deterministic=True)[0],
    "Random": lambda seen: seen.rng.random(6),
}


def play(score, seed):
    with airloom.Episode(SCENARIO, {"seed": seed}, hosts=1, report=False) as episode:
        while not episode.done:
            episode.step(airloom.Orders(episode.observation.best(score(episode.observation))))
    return episode.result


seeds = range(int(sys.argv[1]) if sys.argv[1:] else 20)
runs = {name: [play(score, seed) for seed in seeds] for name, score in scores.items()}
print(airloom.SweepResult.of_runs(runs, y="time_to_accuracy_s", preset="ieee", out="results"))
