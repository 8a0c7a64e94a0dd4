"""An episode gives what the same policy gives as a plug-in, whatever happens to the nodes."""

import psutil
import pytest

import airloom
from benchmarks.kills import differences
from tests.faults.helpers import play_and_strike
from tests.plugins.controllers import adaptive
from tests.running import run

CHANGES = {
    "training.rounds": 24,
    "training.algorithm": "scaffold",
    "relay.count": 1,
    "devices.cpu_hz": {"log_uniform": [1e8, 2e9]},
    "devices.battery_j": {"uniform": [0.0002, 0.002]},
    "devices.cycles_per_sample": 7000,
    "faults.dropout": 0.1,
}
POLICY = {"control.policy": "controllers:adaptive"}


@pytest.fixture(scope="module")
def plugged_in(tmp_path_factory):
    return run(tmp_path_factory.mktemp("plugged"), CHANGES | POLICY, hosts=1)


def nodes(name):
    return [child for child in psutil.Process().children(recursive=True) if child.name() == f"loom-{name}"]


def test_a_policy_gives_one_result_on_any_number_of_hosts_and_after_a_kill(tmp_path, plugged_in):
    assert "empty" in set(plugged_in.table("devices").status)
    assert differences(run(tmp_path, CHANGES | POLICY, hosts=3).folder, plugged_in.folder) == []
    folder, error = play_and_strike(tmp_path, CHANGES | POLICY, "host-1", plugged_in)
    assert error is None and differences(folder, plugged_in.folder) == []


@pytest.mark.parametrize("victim", [None, "host-0", "relay", "ap"])
def test_an_episode_gives_the_plug_ins_result_and_shows_each_round_once(tmp_path, plugged_in, victim):
    shown = []
    with airloom.Episode({}, CHANGES, out=tmp_path, hosts=2, report=False) as episode:
        while not episode.done:
            shown.append(episode.observation.round)
            if victim and len(shown) == 9:
                (node,) = nodes(victim)
                node.kill()
            episode.step(adaptive(episode.observation))
    assert shown == list(range(1, 25)) and episode.observation.last.accuracy == plugged_in.accuracy
    assert differences(episode.result.folder, plugged_in.folder) == ["files"]  # it has no code to copy


def test_an_episode_that_is_left_early_is_interrupted_and_leaves_no_node(tmp_path):
    with airloom.Episode({}, out=tmp_path, report=False) as episode:
        episode.step(airloom.Orders())
        with pytest.raises(airloom.BadInput, match="still going"):
            _ = episode.result
    assert (episode.result.status, episode.result.rounds, nodes("ap")) == ("interrupted", 1, [])
    with pytest.raises(airloom.BadInput, match="only a new one"):
        airloom.resume(tmp_path, report=False, progress=False)


def test_orders_past_a_limit_fail_an_episode(tmp_path):
    with airloom.Episode({}, out=tmp_path, report=False) as episode:
        with pytest.raises(airloom.RunFailed, match="device 0 has power_w = 9"):
            episode.step(airloom.Orders(power_w=9))
        assert episode.done and episode.result.status == "failed"
