"""The examples run as their comments say. The CNN's test is with those of PyTorch."""

import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest

import airloom
from tests import needs
from tests.baselines import plain
from tests.running import AIRLOOM, run, settings, wait_until, weights

EXAMPLES = needs.ROOT / "examples"


def test_the_scheduler_is_compared_over_five_seeds(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "scheduler/compare.py"], cwd=tmp_path, check=True)
    means = pd.read_csv(tmp_path / "runs/schedulers/means.csv").set_index("scheduling.policy")
    assert means.seeds.tolist() == [5, 5, 5]
    assert means.accuracy.idxmax() == "fresh:FreshAndStrong"
    assert (means.accuracy_low < means.accuracy_high).all()
    assert "best_channel" in (tmp_path / "runs/schedulers/figure.svg").read_text()


def test_the_joint_policy_is_short_and_is_drawn_against_the_four_baselines(tmp_path):
    script = EXAMPLES / "joint_control/compare.py"
    assert len(script.read_text().splitlines()) < 30
    subprocess.run([sys.executable, script, "1"], cwd=tmp_path, check=True)
    (folder,) = (tmp_path / "sweeps").iterdir()
    means, figure = pd.read_csv(folder / "means.csv"), (folder / "figure.svg").read_text()
    assert means["control.policy"].tolist() == ["joint", "fedcs", "oort", "equal_finish", "fedl"]
    assert (means.accuracy > 0.7).all() and means.reached[0] == 1
    assert all(words in figure for words in (*means["control.policy"], "Virtual time (s)"))


def test_ppo_learns_a_scheduler_that_beats_random_on_new_seeds(tmp_path):
    needs.module("stable_baselines3")
    command = [sys.executable, EXAMPLES / "ppo/train.py", "1024", "8"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    learned_s, random_s = map(float, re.search(r"PPO ([\d.]+), random ([\d.]+)", printed).groups())
    assert learned_s < 0.85 * random_s


def test_flying_to_the_devices_saves_radio_energy(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "trajectory/compare.py"], cwd=tmp_path, check=True)
    means = pd.read_csv(tmp_path / "runs/trajectories/means.csv").set_index("relay.flight")
    assert means.missing.tolist() == [0] * 4
    assert means.radio_energy_j["planned"] < means.radio_energy_j["hover"]
    assert "to_the_weakest" in (tmp_path / "runs/trajectories/figure.svg").read_text()


def test_vehicles_that_do_not_wait_are_more_accurate_at_the_same_time(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "asynchronous/compare.py"], cwd=tmp_path, check=True)
    means = pd.read_csv(tmp_path / "runs/asynchronous/means.csv").set_index("series")
    assert means.missing.tolist() == [0] * 4
    assert means.accuracy["FedBuff"] > means.accuracy["FedAvg"]
    assert "FedAsync" in (tmp_path / "runs/asynchronous/figure.svg").read_text()


def test_the_csv_example_beats_the_commonest_label(tmp_path):
    result = run(tmp_path, scenario=EXAMPLES / "own_csv")
    labels = pd.read_csv(result.scenario.data.path, sep=None, engine="python")[result.scenario.data.label]
    assert result.accuracy > labels.value_counts(normalize=True).max() + 0.1


def test_the_sumo_example_runs(tmp_path):
    result = run(tmp_path, scenario=EXAMPLES / "sumo")
    assert result.scenario.mobility.trace and result.accuracy > 0.8


@pytest.mark.parametrize(
    "link",
    [{}, {"channel.uplink": "aircomp", "channel.snr_db": 200, "channel.fading": "none"}],
    ids=["digital", "aircomp"],
)
def test_a_device_written_from_the_proto_alone_joins_a_run(tmp_path, link):
    needs.module("grpc_tools")
    shutil.copytree(EXAMPLES / "minimal_device", tmp_path, dirs_exist_ok=True)
    protoc = ["-m", "grpc_tools.protoc", f"-I{needs.ROOT}/proto", "--python_out=.", "--grpc_python_out=."]
    subprocess.run([sys.executable, *protoc, "airloom.proto"], cwd=tmp_path, check=True)
    x, y = np.random.default_rng(0).random((200, 64)), np.arange(200) % 10
    np.savez(tmp_path / "mine.npz", x=x, y=y)

    with ExitStack() as stack:

        def start(*command, **streams):
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, **streams))
            stack.callback(process.kill)
            return process

        log = tmp_path / "ap.log"
        where = ["--bind", "127.0.0.1:0", "--out", "run", "--no-report", *settings(link)]
        ap = start(*AIRLOOM, "node", "ap", "scenario.toml", *where, stderr=stack.enter_context(log.open("w")))
        address = wait_until(lambda: re.search(r"127\.0\.0\.1:\d+(?=\s)", log.read_text()))[0]
        host = start(*AIRLOOM, "node", "device", "--ap", address)
        without_airloom = "import sys, runpy; sys.modules.update(airloom=None, airloom_core=None)"
        program = f"{without_airloom}; runpy.run_path('device.py', run_name='__main__')"
        device = start(sys.executable, "-c", program, address, "airloom-credentials", "mine.npz")
        assert [process.wait(120) for process in (device, host, ap)] == [0, 0, 0], log.read_text()

    result = airloom.Result(tmp_path / "run")
    rounds = plain.heard(result)
    assert rounds == [[0, 1, 2, 3]] * 10
    expected = plain.train(result.scenario, [*plain.shards(result.scenario), (x, y)], rounds)
    assert weights(result.folder) == pytest.approx(expected, abs=1e-5)
