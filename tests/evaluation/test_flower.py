"""Flower clients as devices. Flower is imported only in a network namespace with no route out.

It needs a protobuf older than that of constraints.txt, so CI runs these tests in `.ci/elsewhere flower`.
"""

import importlib.util
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import airloom
from airloom.loading import load_scenario
from airloom_core.errors import BadInput
from ap_server.checks import check
from tests import needs
from tests.running import PLUGINS, column, weights

OFFLINE = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
COUNTING = {
    "code_dir": str(PLUGINS),
    "flower": {
        "client": "flower_clients:counting",
        "initial": "flower_clients:first",
        "run_config": {"step": 0.5},
    },
    "devices.count": 4,
    "training.rounds": 6,
    "scheduling.per_round": 3,
    "evaluation.metrics": ["draw"],
    "evaluation.per_device": True,
}
needs_flower = pytest.mark.skipif(
    not importlib.util.find_spec("flwr"), reason="needs the Python package flwr"
)


def offline(tmp_path, program):
    needs.program("unshare")
    needs.program("ip")
    start = f"import airloom\nQUIET = dict(progress=False, report=False)\nCOUNTING = {COUNTING!r}\n"
    done = subprocess.run(
        [*OFFLINE, sys.executable, "-c", start + textwrap.dedent(program)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(PLUGINS.parents[1])},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]


def expected_values(result):
    turns, value, values = np.zeros(4), 0.0, []
    sent = result.table("transmissions")
    for _, devices in sent[sent.status == "delivered"].groupby("round").device:
        heard = devices.unique()
        turns[heard] += 1
        value += np.average((heard + 1) * 0.5 * turns[heard], weights=(heard + 1) ** 2 + turns[heard])
        values.append(value)
    return values


@needs_flower
def test_clients_are_weighted_by_their_num_examples_and_keep_their_state(tmp_path):
    offline(
        tmp_path,
        """
        from pathlib import Path
        from tests.faults.helpers import play_and_strike

        result = airloom.run({}, COUNTING, out="unbroken", hosts=1, **QUIET)
        values, count = result.parameters()
        assert values.shape == (2, 50) and count == 6
        folder, error = play_and_strike(Path.cwd(), COUNTING, "host-0", result)
        assert error is None, error
        folder.rename("struck")
        """,
    )
    result, struck = airloom.Result(tmp_path / "unbroken"), airloom.Result(tmp_path / "struck")
    assert column(result.folder, "rounds", "loss") == pytest.approx(expected_values(result), rel=1e-5)
    assert result.accuracy == pytest.approx(4 / 10) and result.device_accuracy_worst == 1 / 4
    assert column(result.folder, "rounds", "client_round").tolist() == [1, 2, 3, 4, 5, 6]
    assert set(result.table("transmissions").bits) == {32 * 101}
    assert (struck.model_sha256, struck.draw) == (result.model_sha256, result.draw)


@needs_flower
def test_the_parameters_meet_the_channels_noise(tmp_path):
    offline(
        tmp_path,
        """
        for snr in (10, 200):
            link = {"channel.uplink": "aircomp", "channel.fading": "none", "channel.snr_db": snr}
            airloom.run({}, COUNTING | link, out=str(snr), hosts=1, **QUIET)
        """,
    )
    clean = airloom.Result(tmp_path / "200")
    assert weights(clean.folder)[:100] == pytest.approx(expected_values(clean)[-1], rel=1e-4)
    assert weights(tmp_path / "10")[:100].std() > 0.1


@needs_flower
def test_the_example_learns_and_an_old_client_without_evaluate_runs(tmp_path):
    offline(
        tmp_path,
        f"""
        airloom.run({str(needs.ROOT / "examples/flower_client")!r}, out="example", hosts=1, progress=False)
        changes = {{"code_dir": COUNTING["code_dir"], "flower.client": "flower_clients:by_cid", "training.rounds": 2}}
        airloom.run(None, changes, out="old", hosts=1, progress=False)
        """,
    )
    assert airloom.Result(tmp_path / "example").accuracy > 0.85
    assert airloom.Result(tmp_path / "old").loss is None and weights(tmp_path / "old") == pytest.approx(
        [2] * 3
    )


@pytest.mark.parametrize(
    "change", [{"data.name": "mnist"}, {"model.kind": "mlp"}, {"training.algorithm": "fedprox"}], ids=str
)
def test_what_the_clients_do_themselves_is_refused(change, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    with pytest.raises(BadInput, match=f"{next(iter(change))}: .*Flower client"):
        check(load_scenario({}, {"flower.client": "absent:client_fn"} | change))
