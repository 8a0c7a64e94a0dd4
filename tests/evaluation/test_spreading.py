"""Costly work is spread over the hosts, and no result shows it."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import airloom
from airloom_core.rows import REPORT, new_grants
from ap_server.engine.placement import Placement
from ap_server.engine.roster import Roster
from tests.faults.helpers import play_and_strike
from tests.running import rows, run

SAMPLED = {"devices.count": 12, "scheduling.per_round": 6, "training.rounds": 6}
CASES = {
    "states": {"training.algorithm": "evaluation_own:RemembersLater", "faults.dropout": 0.2},
    "gradients": {"training.algorithm": "surrogate", "channel.uplink": "aircomp", "relay.share": 1},
    "reports_first": {"scheduling.policy": "update_aware", "compression.method": "top_k"},
}


def costly(log):
    return SAMPLED | {"model.kind": "evaluation_own:Costly", "model.settings.log": str(log)}


def scores(folder):
    return [(row["accuracy"], row["loss"]) for row in rows(folder, "rounds")]


def workers(log, what):
    return Counter(line.split()[1] for line in log.read_text().splitlines() if line.startswith(what))


def test_each_host_trains_as_many_devices_and_evaluates_its_share(tmp_path):
    one, two = (run(tmp_path, costly(tmp_path / f"{hosts}.log"), hosts=hosts) for hosts in (1, 2))
    trained = workers(tmp_path / "2.log", "train")
    assert list(trained.values()) == [18, 18]
    assert workers(tmp_path / "2.log", "evaluate") == dict.fromkeys(trained, 6)
    assert (one.model_sha256, scores(one.folder)) == (two.model_sha256, scores(two.folder))


@pytest.mark.parametrize("case", CASES)
def test_no_bit_depends_on_the_number_of_hosts(tmp_path, case):
    one, three = (run(tmp_path, costly(tmp_path / "log") | CASES[case], hosts=hosts) for hosts in (1, 3))
    assert (one.model_sha256, scores(one.folder)) == (three.model_sha256, scores(three.folder))


def test_memory_on_another_host_survives_a_rollback(tmp_path):
    changes = costly(tmp_path / "log") | CASES["states"] | {"training.rounds": 30}
    unbroken = run(tmp_path, changes, scenario={}, hosts=1)
    folder, error = play_and_strike(tmp_path, changes, "host-0", unbroken)
    assert error is None and airloom.Result(folder).model_sha256 == unbroken.model_sha256
    assert scores(folder) == scores(unbroken.folder)


@given(st.integers(2, 5), st.lists(st.sets(st.integers(0, 19), min_size=1), min_size=1, max_size=5))
def test_devices_are_dealt_evenly_and_external_ones_stay(hosts, rounds):
    scenario = airloom.Scenario.model_validate({"devices": {"count": 20, "external": 2}})
    placement = Placement(Roster(scenario, hosts).seats)
    placement.balances = True
    for picked in rounds:
        placement.release()
        grants = new_grants(np.array(sorted(picked)), steps=5)
        placement.place(grants)
        own = grants["device"] < 18
        assert np.ptp(np.bincount(grants["seat"][own], minlength=hosts)) <= 1
        assert grants["seat"][~own].tolist() == (grants["device"][~own] - 18 + hosts).tolist()
        reports = np.zeros(len(grants), REPORT)
        reports["device"], reports["stateless"] = grants["device"], own
        placement.note(reports)
        placement.place(again := new_grants(grants["device"][::2], steps=5))
        assert again["seat"].tolist() == grants["seat"][::2].tolist()
