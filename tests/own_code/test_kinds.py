"""Every kind of users' code, from a file beside the scenario, in real runs."""

import shutil

import numpy as np
import pytest
import tomli_w

import airloom
from airloom_core.scenario.files import with_changes
from tests.baselines import plain
from tests.running import PLUGINS, cli, column, weights

LINKED = {"channel.uplink": "analog"}
KINDS = {
    "model": ("model.kind", "ClassMeans", {}, "host-0"),
    "blocks": ("allocation.policy", "all_to", LINKED, "AP"),
    "samples": (
        "allocation.policy",
        "fixed_snr",
        LINKED | {"loop": "centralized", "allocation.blocks": 20, "training.rounds": None},
        "AP",
    ),
    "scheduler": ("scheduling.policy", "Counting", {}, "AP"),
    "aggregator": ("aggregation.rule", "heads", {}, "AP"),
    "compressor": ("compression.method", "Signs", {}, "host-0"),
    "algorithm": ("training.algorithm", "Tally", {}, "host-0"),
    "path loss": ("geometry.bs_path_loss", "flat_loss", {}, "AP"),
    "controller": ("twin.control", "steady", {"twin.deadline_s": 100}, "AP"),
}


def write(folder, changes):
    shutil.copy(PLUGINS / "baselines_own.py", folder / "mine.py")
    path = folder / "scenario.toml"
    path.write_text(tomli_w.dumps(with_changes({"training": {"rounds": 3}}, changes)))
    return path


def play(path):
    return airloom.run(path, out=path.parent / "run", hosts=1, progress=False, report=False)


def run(folder, kind, more=(), **settings):
    key, name, changes, _ = KINDS[kind]
    table = key.partition(".")[0]
    return play(write(folder, changes | dict(more) | {key: f"mine:{name}", f"{table}.settings": settings}))


def test_a_model(tmp_path):
    one_step = {"devices.count": 1, "training.local_steps": 1, "training.learning_rate": 0.5}
    result = run(tmp_path, "model", one_step | {"training.batch_size": 0}, start=8.0)
    ((x, y),) = plain.shards(result.scenario)
    means = np.array([x[y == label].mean(axis=0) for label in range(10)])
    assert weights(result.folder) == pytest.approx((8 / 8 + means * 7 / 8).ravel(), abs=1e-5)


def test_a_policy_for_blocks(tmp_path):
    assert column(run(tmp_path, "blocks", device=4).folder, "transmissions", "device").tolist() == [4] * 30


def test_a_policy_for_samples(tmp_path):
    steady = {"channel.fading": "none", "channel.snr_db": 0}
    snr = 10 ** (column(run(tmp_path, "samples", steady).folder, "transmissions", "snr_db")[0] / 10)
    shutil.rmtree(tmp_path / "run")
    assert run(tmp_path, "samples", steady, linear=float(3.5 * snr)).samples_received == 20 / 4


def test_a_scheduler(tmp_path):
    assert plain.heard(run(tmp_path, "scheduler", stride=3)) == [[3], [6], [9]]


def test_an_aggregator(tmp_path):
    assert set(weights(run(tmp_path, "aggregator", value=0.5).folder)) == {3 * 10 * 0.5}


def test_a_compressor(tmp_path):
    result = run(tmp_path, "compressor", {"devices.count": 1}, step=0.25)
    assert set(np.abs(weights(result.folder))) == {0.25, 0.75}
    assert set(column(result.folder, "transmissions", "bits")) == {656}


def test_an_algorithm(tmp_path):
    assert set(weights(run(tmp_path, "algorithm", unit=2.0).folder)) == {2 * (1 + 2 + 3)}


def test_a_path_loss(tmp_path):
    result = run(tmp_path, "path loss", {"channel.fading": "none"}, decibels=120.0)
    assert column(result.folder, "transmissions", "snr_db") == pytest.approx(20 - 120 + 174 - 60)


def test_a_twin_controller(tmp_path):
    assert column(run(tmp_path, "controller", steps=7).folder, "rounds", "local_steps").tolist() == [7] * 3


@pytest.mark.parametrize("kind", KINDS)
def test_an_exception_comes_with_its_traceback_and_node(tmp_path, kind):
    with pytest.raises(airloom.RunFailed) as raised:
        run(tmp_path, kind, fail=True)
    message = str(raised.value)
    assert KINDS[kind][3] in message.splitlines()[0]
    assert f'{tmp_path / "mine.py"}", line 10, in maybe_fail' in message
    assert "ZeroDivisionError: my own mistake" in message


def test_the_command_line_finds_a_file_in_the_working_folder(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    path = write(tmp_path, {}).rename(tmp_path / "elsewhere/scenario.toml")
    changes = ["--set", "scheduling.policy=mine:Counting", "--set", "scheduling.settings.fail=true"]
    done = cli("run", path, *changes, "--no-report", cwd=tmp_path)
    assert done.returncode == 1 and "my own mistake" in done.stderr


@pytest.mark.parametrize(
    ("name", "changes", "picked"),
    [
        ("with_defaults", {}, range(7)),
        ("with_defaults", {"scheduling.settings.per_round": 2}, range(2)),
        ("without_defaults", {"scheduling.per_round": 2, "scheduling.settings.first": 5}, range(5, 7)),
    ],
)
def test_a_parameter_named_like_a_key_keeps_its_own_default(tmp_path, name, changes, picked):
    result = play(write(tmp_path, changes | {"scheduling.policy": f"mine:{name}"}))
    assert plain.heard(result)[0] == list(picked)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("nothing:Counting", {}, "put nothing.py beside the scenario"),
        ("mine.py:Counting", {}, "as in mine:Counting"),
        ("./code/mine.py:Counting", {}, "as in mine:Counting"),
        ("select:Counting", {}, "module of Python's own"),
        ("mine:counting", {}, "did you mean Counting"),
        ("mine:Counting", {"scheduling.settings.strides": 2}, "did you mean stride"),
        ("mine:without_defaults", {}, r"'first'; add it to \[scheduling.settings\]"),
        ("mine:with_defaults", {"scheduling.per_round": 2}, "set scheduling.settings.per_round instead"),
        ("mine:NotCallable", {}, "needs a __call__"),
        ("mine:Fussy", {}, r"(?s)Fussy failed.*line 10, in maybe_fail"),
        ("broken:x", {}, r'(?s)importing broken failed.*broken.py", line 2.*SyntaxError'),
        ("all", {"model.kind": "mine:Upright"}, r"predict gave shape \(3, 1\)"),
        ("all", {"training.algorithm": "mine:NotCallable"}, "subclass of airloom.FedAvg"),
    ],
)
def test_a_mistake_is_named_before_any_node_starts(tmp_path, name, changes, message):
    (tmp_path / "broken.py").write_text("\ndef x(:\n")
    with pytest.raises(airloom.BadInput, match=message):
        play(write(tmp_path, changes | {"scheduling.policy": name}))
    assert not (tmp_path / "run").exists()
