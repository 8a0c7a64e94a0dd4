"""The examples run as their comments say. The CNN's test is with those of PyTorch."""

import re
import shutil
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import airloom
from tests import needs
from tests.baselines import plain
from tests.running import AIRLOOM, run, settings, wait_until, weights

EXAMPLES = needs.ROOT / "examples"
EXPERIMENTS = [
    "joint_control",
    "block_matching",
    "power_control",
    "trajectory",
    "asynchronous",
    "ppo",
    "torch_project",
]


def test_the_scheduler_is_compared_over_several_seeds(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "scheduler/compare.py", "2"], cwd=tmp_path, check=True)
    means = pd.read_csv(tmp_path / "runs/schedulers/means.csv").set_index("scheduling.policy")
    assert means.seeds.tolist() == [2, 2, 2]
    assert means.accuracy.idxmax() == "fresh:FreshAndStrong"
    assert (means.accuracy_low < means.accuracy_high).all()
    assert "best_channel" in (tmp_path / "runs/schedulers/figure.svg").read_text()


def carried_out(tmp_path, name, *arguments):
    """The means of an experiment that is copied out of the repository, and run under one seed by default."""
    shutil.copytree(EXAMPLES / name, tmp_path, dirs_exist_ok=True)
    subprocess.run([sys.executable, "compare.py", *(arguments or ["1"])], cwd=tmp_path, check=True)
    means, figure = pd.read_csv(tmp_path / "results/means.csv"), (tmp_path / "results/figure.svg").read_text()
    assert not means.missing.any() and 'width="252pt"' in figure
    assert all(series in figure for series in means.get("series", ()))
    return means.set_index(list(means.columns[: means.columns.get_loc("seeds")]))


def first_run(tmp_path, series):
    cells = pd.read_csv(tmp_path / "results/results.csv")
    return airloom.Result(tmp_path / "results/cells" / cells.run[cells.series == series].iloc[0])


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_an_experiment_is_short_uses_no_private_name_and_is_listed(name):
    own = [
        path for path in (EXAMPLES / name).glob("*.*") if path.name != "project.py"
    ]  # which was there before
    text = "".join(path.read_text() for path in own)
    assert sum(bool(line) for line in text.splitlines()) < 50
    assert not re.search(
        r"\._[a-z]|\b(airloom_core|ap_server|device_node|uav_relay)\b|(from|import) airloom\.", text
    )
    assert f"({name}/compare.py)" in (EXAMPLES / "README.md").read_text()


def test_joint_control_of_a_cnn_is_drawn_against_fedcs_and_its_energy_adds_up(tmp_path):
    needs.module("torch")
    means = carried_out(tmp_path, "joint_control")
    assert means.index.tolist() == ["Joint", "FedCS"] and (means.accuracy > 0.6).all()
    joint = first_run(tmp_path, "Joint")
    rows = joint.table("devices")
    assert joint.scenario.model.kind == "small_cnn" and set(rows.power_w) == {0.05, 0.1}
    assert rows.groupby("round").bandwidth_hz.sum().to_numpy() == pytest.approx(1e6)
    cycles = 10 * 32 * joint.scenario.devices.cycles_per_sample
    energy_j = 1e-28 * cycles * rows.cpu_hz**2 + rows.power_w * rows.radio_s
    assert means.energy_j["Joint"] == pytest.approx(energy_j.sum())


def test_fresh_matching_beats_the_matching_on_skewed_data(tmp_path):
    accuracy = carried_out(tmp_path, "block_matching").accuracy
    assert accuracy["Fresh matching"] > accuracy["Matching"]


def test_capped_inversion_and_antennas_help_at_a_low_snr_and_epsilon_is_the_gaussian_mechanisms(tmp_path):
    means = carried_out(tmp_path, "power_control")
    assert means.accuracy.xs(-25, level="channel.snr_db").idxmin() == ("Inversion", 1)
    mu, epsilon = 8**0.5 / 0.5, means.epsilon.max()  # Balle and Wang's exact δ, for 8 rounds
    delta = norm.cdf(mu / 2 - epsilon / mu) - np.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu)
    assert delta == pytest.approx(1e-5, rel=0.02)


def test_a_planned_flight_saves_radio_energy(tmp_path):
    energy_j = carried_out(tmp_path, "trajectory").radio_energy_j
    assert energy_j["Planned"] < energy_j["Hover"]


def test_vehicles_that_do_not_wait_are_more_accurate_at_the_same_time(tmp_path):
    carried_out(tmp_path, "asynchronous")
    buffered, waiting = (
        first_run(tmp_path, series).table("rounds").query("virtual_time_s <= 15")
        for series in ("FedBuff", "FedAvg")
    )
    assert buffered.accuracy.iloc[-1] > waiting.accuracy.iloc[-1]


def test_ppo_learns_a_scheduler_that_beats_random_on_new_seeds(tmp_path):
    needs.module("stable_baselines3")
    time_s = carried_out(tmp_path, "ppo", "4", "384").time_to_accuracy_s
    assert time_s["PPO"] < 0.85 * time_s["Random"]


def test_an_existing_pytorch_project_learns_better_on_a_better_link(tmp_path):
    needs.module("torch")
    accuracy = carried_out(tmp_path, "torch_project").accuracy
    assert accuracy[10] > max(0.85, accuracy[-10])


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
