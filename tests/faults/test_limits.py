"""Large jobs go through in bounded memory, and those past a limit are refused before they cost any."""

import resource

import numpy as np
import pytest

from benchmarks.kills import rounds_played, start
from benchmarks.scale import SMALL, measure, wide
from tests.faults.helpers import play
from tests.running import PLUGINS, column, weights


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"devices.count": 100_001, "data.name": "synthetic"}, "100000"),
        ({"model.kind": "mlp", "model.hidden": [10**7]}, "128,000,000"),
        ({"model.kind": "faults_plugins:Wide", "model.settings.values": 10**10}, "128,000,000"),
        ({"model.kind": "faults_plugins:Wide", "model.settings.values": 128_001_000}, "128,000,000"),
    ],
)
def test_past_a_limit_a_run_is_refused_within_a_gigabyte_and_ten_seconds(tmp_path, changes, message):
    status, log = start(tmp_path / "run", changes | {"code_dir": PLUGINS}, preexec_fn=cap).end()
    assert status == 2 and message in log and "Traceback" not in log
    assert not (tmp_path / "run").exists()


def test_ten_thousand_devices_all_deliver(tmp_path):
    cost = measure(tmp_path, SMALL | {"devices.count": 10_000, "training.rounds": 1})
    assert column(tmp_path, "rounds", "delivered").tolist() == [10_000]
    assert max(cost.peak_mb.values()) < 250


def test_memory_is_flat_over_rounds(tmp_path):
    short, long = (measure(tmp_path / str(n), SMALL | {"training.rounds": n}, hosts=1) for n in (200, 1500))
    assert rounds_played(tmp_path / "1500") == 1500
    assert all(long.peak_mb[node] < short.peak_mb[node] + 3 for node in long.peak_mb)


@pytest.mark.parametrize(("megabytes", "devices", "rounds", "models_held"), [(9, 80, 2, 40), (200, 3, 1, 12)])
def test_a_large_model_arrives_intact_in_bounded_memory(tmp_path, megabytes, devices, rounds, models_held):
    cost = measure(tmp_path, wide(megabytes, devices) | {"training.rounds": rounds}, hosts=1)
    assert column(tmp_path, "rounds", "delivered").tolist() == [devices] * rounds
    assert (weights(tmp_path).reshape(-1, 1000) == rounds * np.arange(1000, dtype=np.float32)).all()
    assert max(cost.peak_mb.values()) < 100 + models_held * megabytes
    for path in tmp_path.glob("*.npz"):
        path.unlink()


def test_a_device_may_remember_far_more_than_a_model(tmp_path):
    play(tmp_path, {"training.algorithm": "faults_plugins:Hoarding", "training.rounds": 2})
    assert (tmp_path / "checkpoint.npz").stat().st_size > 12e6
