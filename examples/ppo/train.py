"""Stable-Baselines3's PPO learns which devices to schedule. It needs pip install "airloom[examples]".

python train.py [STEPS [TEST_SEEDS]]
"""

import sys
from pathlib import Path

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3 import PPO

import airloom

SCENARIO = Path(__file__).with_name("scenario.toml")
STEPS = int(sys.argv[1]) if sys.argv[1:] else 2048
TEST_SEEDS = range(int(sys.argv[2]) if sys.argv[2:] else 20)


def expected_s(seen):
    return seen.compute_s() + seen.upload_s(seen.total_bandwidth_hz / 2)


def observe(seen):
    """How slow each device is against the others."""
    log_s = np.log(expected_s(seen))
    return (3 * (log_s - log_s.mean())).clip(-9, 9).astype(np.float32)


def reward(seen, after):
    """A run ends at the target accuracy, so every round is a cost: its length, in units that suit the fleet."""
    return -after.last.duration_s / expected_s(seen).mean()


def time_to_accuracy_s(result):
    assert result.accuracy >= result.scenario.training.stop_at_accuracy, "a run missed the target"
    return result.virtual_time_s


torch.set_num_threads(1)  # the networks are tiny
with airloom.Env(SCENARIO, observe=observe, observation_space=Box(-9, 9, (6,)), reward=reward) as env:
    # This seed only starts the draw of the scenario's seeds, which are all above those tested on.
    agent = PPO("MlpPolicy", env, learning_rate=2e-3, n_steps=128, gamma=0.2, seed=2**31, device="cpu")
    agent.learn(STEPS)
    learned_s = []
    for seed in TEST_SEEDS:
        shown, _ = env.reset(seed=seed)
        while not env.episode.done:
            shown, *_ = env.step(agent.predict(shown, deterministic=True)[0])
        learned_s.append(time_to_accuracy_s(env.episode.result))

at_random = airloom.sweep(SCENARIO, seeds=TEST_SEEDS, out="random", figure=False, progress=False)
random_s = at_random.cells.time_to_accuracy_s.to_numpy()
print(f"seconds to the target: PPO {np.mean(learned_s):.3f}, random {random_s.mean():.3f}")
print(f"PPO is quicker on {np.sum(learned_s < random_s)} of {len(TEST_SEEDS)} new seeds")
