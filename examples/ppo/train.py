"""Stable-Baselines3's PPO learns which two of six unlike, moving devices send in each round."""

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3 import PPO

import airloom

SCENARIO = {
    "devices": {"count": 6, "cpu_hz": {"log_uniform": [1e8, 2e9]}, "cycles_per_sample": 2e5},
    "training": {"rounds": 100, "local_steps": 3, "learning_rate": 0.3, "stop_at_accuracy": 0.88},
    "channel": {"total_bandwidth_hz": 1e6},
    "scheduling": {"per_round": 2},
    "mobility": {"kind": "waypoint"},
    "geometry": {"bs_path_loss": "macro", "shadowing_db": 8},
}


def observe(seen):  # how slow each device is against the others
    log_s = np.log(seen.compute_s() + seen.upload_s(seen.total_bandwidth_hz / 2))
    return (3 * (log_s - log_s.mean())).clip(-9, 9).astype(np.float32)


def reward(seen, after):  # a run ends at the target, so each round costs its length
    return -after.last.duration_s / (seen.compute_s() + seen.upload_s(seen.total_bandwidth_hz / 2)).mean()


def train(steps):
    torch.set_num_threads(1)  # the networks are tiny
    with airloom.Env(SCENARIO, observe=observe, observation_space=Box(-9, 9, (6,)), reward=reward) as env:
        agent = PPO("MlpPolicy", env, learning_rate=2e-3, n_steps=128, gamma=0.2, seed=2**31, device="cpu")
        return agent.learn(steps)  # on seeds from 2**31 up, so the small seeds stay new to it
