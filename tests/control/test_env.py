"""The Gymnasium environment, by Gymnasium's own checks and against ordinary runs."""

import subprocess
import sys
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import psutil
import pytest

import airloom
from tests import needs
from tests.plugins.controllers import adaptive
from tests.running import PLUGINS, run, wait_until

SMALL = {"devices.count": 4, "training.rounds": 3, "training.local_steps": 2}


@pytest.fixture
def gymnasium():
    needs.module("gymnasium")
    return import_module("gymnasium")


@pytest.fixture(autouse=True)
def leaves_nothing(gymnasium, monkeypatch, tmp_path):
    with tempfile.TemporaryDirectory() as scratch:  # a socket's path must be short
        monkeypatch.setattr(tempfile, "tempdir", scratch)
        monkeypatch.chdir(scratch)
        yield
        wait_until(lambda: not nodes())
        assert not [*Path(scratch).glob("airloom*"), *Path(scratch).glob("runs")]


def nodes():
    every = psutil.process_iter(["name", "cwd"])
    return {one.info["name"]: one for one in every if is_node(one.info)}


def is_node(info):
    return info["name"] in ("loom-ap", "loom-host-0", "loom-relay") and info["cwd"] == tempfile.tempdir


def play(env, seed=None, action=None):
    """The episode's seed, its return and its model."""
    _, info = env.reset(seed=seed)
    total, done = 0, False
    while not done:
        _, reward, done, _, _ = env.step(np.arange(4) if action is None else action)
        total += reward
    return info["seed"], total, env.episode.result.model_sha256


@pytest.mark.parametrize(
    ("scenario", "changes"),
    [("cell", {}), ("demo", {}), ({}, SMALL | {"data.name": "synthetic", "channel.uplink": "aircomp"})],
)
def test_it_passes_gymnasiums_check(scenario, changes):
    from gymnasium.utils.env_checker import check_env

    with airloom.Env(scenario, changes) as env:
        check_env(env, skip_render_check=True)


def test_a_seed_repeats_an_episode_and_those_after_it_which_are_new():
    with airloom.Env({}, SMALL) as env:
        first, second = ([play(env, 5), play(env), play(env)] for _ in range(2))
        assert first == second and first[0][0] == 5 and len({model for _, _, model in first}) == 3
        assert first[-1][1] == pytest.approx(env.episode.result.accuracy)


def test_kept_nodes_give_an_ordinary_runs_model_after_other_episodes_and_after_a_kill(tmp_path):
    changes = {
        "training.rounds": 4,
        "training.algorithm": "scaffold",
        "relay.count": 1,
        "devices.battery_j": 1,
        "code_dir": str(PLUGINS),
    }
    expected = run(tmp_path, changes | {"control.policy": "controllers:adaptive", "seed": 7}, {}).model_sha256
    with airloom.Env({}, changes, act=lambda _, seen: adaptive(seen)) as env:
        env.reset(seed=1)
        env.step(None)
        first = nodes()
        assert play(env, 7)[2] == expected and nodes()["loom-ap"] == first["loom-ap"]
        for victim in ("loom-ap", "loom-host-0"):
            nodes()[victim].kill()
            assert play(env, 7)[2] == expected


@pytest.mark.parametrize("kind", ["SyncVectorEnv", "AsyncVectorEnv"])
def test_a_vector_environment_gives_what_single_ones_give(gymnasium, kind):
    with airloom.Env({}, SMALL) as single:
        expected = [play(single, seed)[1] for seed in (3, 4)]
        envs = getattr(gymnasium.vector, kind)([partial(airloom.Env, {}, SMALL)] * 2)
        envs.reset(seed=3)
        steps = [envs.step(np.tile(np.arange(4), (2, 1))) for _ in range(5)]
        envs.close()
        assert sum(step[1] for step in steps[:3]) == pytest.approx(expected)
        assert [step[2].all() for step in steps] == [False, False, True, False, False]
        assert play(single, 3)[1] == expected[0]


def test_spaces_and_reward_are_replaceable_and_runs_are_kept_in_out(gymnasium, tmp_path):
    own = {
        "observe": lambda seen: seen.round,
        "observation_space": gymnasium.spaces.Discrete(5),
        "act": lambda action, seen: airloom.Orders([action]),
        "action_space": gymnasium.spaces.Discrete(4),
        "reward": lambda seen, after: -after.last.duration_s,
    }
    with airloom.Env({}, SMALL, out=tmp_path, **own) as env:
        total = play(env, 0, action=2)[1]
    (result,) = map(airloom.Result, tmp_path.iterdir())
    assert total == pytest.approx(-result.virtual_time_s) and set(result.table("devices").device) == {2}


def test_mistakes_are_named_and_a_failed_episode_does_not_spoil_the_next(gymnasium):
    with pytest.raises(airloom.BadInput, match="no effect"):
        airloom.Env({}, {"channel.uplink": "ideal", "channel.jitter_s": 1})
    with airloom.Env({}, SMALL, act=lambda power_w, _: airloom.Orders(power_w=power_w)) as env:
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(0.1)
        with pytest.raises(airloom.RunFailed, match="power_w = 9"):
            play(env, action=9)
        assert play(env, action=0.1)[2]
    with airloom.Env({}, SMALL) as env, pytest.raises(airloom.BadInput, match="each of 4 devices"):
        play(env, action=[0, 1])
    own = airloom.Env({}, SMALL, observe=lambda seen: seen.samples)
    with own, pytest.raises(airloom.BadInput, match="observation_space that fits"):
        own.reset()


def test_only_env_needs_gymnasium():
    program = (
        "import sys; sys.modules['gymnasium'] = None; import airloom; airloom.Episode; print(1); airloom.Env"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert done.stdout == "1\n" and "airloom[rl]" in done.stderr
