"""Faults that the scenario asks for, and updates that cannot be used."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest

from airloom_core.errors import BadInput, RunFailed
from benchmarks.kills import differences
from tests.faults.helpers import play, summary
from tests.running import column, rows, run, weights

UPLINKS = ["digital", "analog", "aircomp"]
CLEAR = {"channel.fading": "none", "channel.snr_db": 30, "training.local_steps": 2}
CENTRALIZED = {"loop": "centralized", "channel.uplink": "analog", "allocation.blocks": 200}
CENTRALIZED |= {"training.local_steps": None}


def having(result, status):
    table = rows(result.folder, "transmissions")
    return {(int(row["round"]), int(row["device"])) for row in table if row["status"] == status}


def test_dropout_has_its_rate_and_follows_the_seed_alone(tmp_path):
    changes = CLEAR | {"faults.dropout": 0.3, "training.rounds": 30}
    results = [run(tmp_path, changes | {"channel.uplink": uplink}, hosts=1) for uplink in UPLINKS]
    silent = having(results[0], "dropout")
    assert binomtest(len(silent), 300, 0.3).pvalue > 0.001
    for result in results:
        assert having(result, "dropout") == silent
        assert column(result.folder, "rounds", "delivered").sum() == 300 - len(silent)
    assert having(run(tmp_path, changes | {"seed": 1}, hosts=1), "dropout") != silent


@pytest.mark.parametrize(
    ("uplink", "status"), [("digital", "cut_off"), ("analog", "late"), ("aircomp", "late")]
)
def test_stragglers_miss_the_deadline_and_only_they_do(tmp_path, uplink, status):
    # 64 samples take 0.224 ms, and a straggler 224 ms.
    changes = CLEAR | {"channel.uplink": uplink, "faults.stragglers": 0.2, "faults.slowdown": 1000}
    result = run(tmp_path, changes | {"training.round_limit_s": 0.1, "training.rounds": 20}, hosts=1)
    late = having(result, status)
    assert binomtest(len(late), 200, 0.2).pvalue > 0.001
    assert len(having(result, "delivered")) == 200 - len(late)
    lengths = np.diff(column(result.folder, "rounds", "virtual_time_s"), prepend=0)
    assert lengths.max() <= 0.1 + 1e-9
    assert set(np.flatnonzero(lengths > 0.09) + 1) == {round for round, _ in late}


@pytest.mark.parametrize("loop", [{"training.rounds": 12}, CENTRALIZED | {"allocation.blocks": 12}], ids=len)
def test_devices_fall_back_to_the_base_station_while_the_uav_is_out(tmp_path, loop):
    result = run(tmp_path, CLEAR | loop | {"relay.share": 1, "faults.uav_outage_rounds": [3, 5]}, hosts=1)
    assert (np.flatnonzero(column(result.folder, "rounds", "uav_out")) + 1).tolist() == [3, 4, 5]
    for row in rows(result.folder, "transmissions"):
        assert (row["route"], row["status"]) == ("bs" if 3 <= int(row["round"]) <= 5 else "uav", "delivered")


def test_all_faults_at_once_repeat_on_any_number_of_hosts(tmp_path):
    changes = {"faults.dropout": 0.2, "faults.stragglers": 0.2, "faults.uav_outage": 0.5, "relay.share": 0.5}
    changes |= {"faults.garbage_devices": [1, 8], "faults.slowdown": 100, "training.round_limit_s": 0.05}
    one, three = (run(tmp_path, changes | {"training.rounds": 12}, hosts=hosts) for hosts in (1, 3))
    assert differences(one.folder, three.folder) == []
    assert all(having(one, status) for status in ("delivered", "dropout", "cut_off", "rejected"))
    assert 0 < column(one.folder, "rounds", "uav_out").sum() < 12


@pytest.mark.parametrize("uplink", UPLINKS)
def test_nan_infinity_and_wrong_shapes_are_rejected_and_counted(tmp_path, uplink):
    changes = CLEAR | {"channel.uplink": uplink, "relay.share": 1 if uplink == "aircomp" else 0.5}
    faults = [{"faults.garbage_devices": [2, 7], "faults.garbage": kind} for kind in ("nan", "shape")]
    for how in ("inf", "matrix"):
        own = {"devices": [2, 7], "how": how}
        faults.append({"training.algorithm": "faults_plugins:Spoiling", "training.settings": own})
    for fault in faults:
        result = run(tmp_path, changes | fault, hosts=1)
        assert having(result, "rejected") == {(round, device) for round in (1, 2, 3) for device in (2, 7)}
        assert column(result.folder, "rounds", "rejected").tolist() == [2, 2, 2]
        assert column(result.folder, "rounds", "delivered").tolist() == [8, 8, 8]
        assert result.accuracy > 0.4


def test_the_centralized_loop_meets_dropout_and_garbage(tmp_path):
    result = run(
        tmp_path, CLEAR | CENTRALIZED | {"faults.dropout": 0.3, "faults.garbage_devices": [4]}, hosts=1
    )
    counts = Counter(row["status"] for row in rows(result.folder, "transmissions"))
    assert binomtest(counts["dropout"], 200, 0.3).pvalue > 0.001
    assert {device for _, device in having(result, "rejected")} == {4}
    assert result.samples_received == counts["delivered"] == 200 - counts["dropout"] - counts["rejected"]


@pytest.mark.parametrize(
    "cause",
    [
        *({"faults.dropout": 1, "channel.uplink": uplink} for uplink in UPLINKS),
        {"faults.dropout": 1, "training.algorithm": "surrogate"},
        {"training.round_limit_s": 1e-9, "training.algorithm": "fedadam"},
        {"faults.garbage_devices": list(range(10))},
        *({"allocation.policy": "faults_plugins:weightless", "channel.uplink": u} for u in UPLINKS[:2]),
    ],
    ids=str,
)
def test_a_round_with_nothing_to_use_leaves_the_model_and_says_so(tmp_path, cause):
    result = run(tmp_path, cause, hosts=1)
    assert [row["status"] for row in rows(result.folder, "rounds")] == ["no_update"] * 3
    assert not weights(result.folder).any()
    assert result.loss == pytest.approx(np.log(10), rel=1e-5)
    assert "nothing usable arrived in 3 of 3 rounds" in result.notes[-1]


@pytest.mark.parametrize(
    "cause",
    [
        {"training.learning_rate": 50},
        {"training.learning_rate": 3, "training.local_steps": 1, "training.eval_every": 0},
        {"training.learning_rate": 1e6, "training.rounds": 1, "channel.uplink": "aircomp"},
        {"channel.uplink": "analog", "channel.snr_db": -100, "training.eval_every": 0},
    ],
    ids=str,
)
def test_a_diverging_model_fails_the_run_with_the_cause(tmp_path, cause):
    with pytest.raises(RunFailed, match="the model diverged by round"):
        play(tmp_path, {"data.name": "synthetic"} | cause, hosts=1)
    assert summary(tmp_path)["status"] == "failed" and "diverged" in summary(tmp_path)["error"]


def test_code_that_changes_its_weights_in_place_harms_nobody(tmp_path):
    plain, careless = (
        run(tmp_path, {"training.algorithm": name}, hosts=1) for name in ("fedavg", "faults_plugins:InPlace")
    )
    assert careless.model_sha256 == plain.model_sha256


def test_a_hundred_devices_at_a_tiny_alpha_all_have_data_and_too_many_are_refused(tmp_path):
    result = run(tmp_path, CLEAR | {"devices.count": 100, "data.partition": "dirichlet", "data.alpha": 0.01})
    assert column(result.folder, "rounds", "delivered").tolist() == [100] * 3
    with pytest.raises(BadInput, match=r"devices\.count.*1,?437"):
        run(tmp_path, {"devices.count": 1438})
