"""Signals to real processes."""

import random
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from airloom_core.errors import RunFailed
from benchmarks import kills
from benchmarks.kills import CASES, differences, find_node, rounds_played
from tests.faults.helpers import play, play_and_strike, resume, summary
from tests.running import PLUGINS, wait_until

SHORT = {"training.rounds": 24, "training.local_steps": 2, "faults.dropout": 0.2}
CENTRALIZED = {"loop": "centralized", "channel.uplink": "analog", "allocation.blocks": 150}
STATEFUL = {
    "fedprox": SHORT | {"training.algorithm": "fedprox", "scheduling.policy": "update_aware"},
    "quantise": SHORT
    | {"compression.method": "quantise", "compression.error_feedback": True, "aggregation.rule": "median"},
    "surrogate": SHORT | {"training.algorithm": "surrogate", "scheduling.policy": "random"},
    "greedy": SHORT
    | {
        "channel.uplink": "analog",
        "allocation.policy": "greedy",
        "channel.doppler_hz": 50,
        "model.kind": "mlp",
    },
    "fedadam": CASES["fedadam"] | SHORT,
    "aircomp": CASES["aircomp"] | SHORT,
    "uncertainty": CENTRALIZED
    | {"allocation.policy": "uncertainty", "allocation.receiver_processing": True, "channel.snr_db": 2},
}


def test_random_kills_of_every_role_and_the_launcher_change_nothing(tmp_path):
    plan = [*(("scaffold", victim) for victim in kills.VICTIMS), ("active", "ap"), ("active", "launcher")]
    assert kills.kill_many(tmp_path, plan, seed=0).total() == len(plan)


@pytest.mark.parametrize("case", STATEFUL)
def test_what_policies_and_devices_remember_survives_the_death_of_the_ap(tmp_path, case):
    unbroken = play(tmp_path / "unbroken", STATEFUL[case])
    folder, error = play_and_strike(tmp_path, STATEFUL[case], "ap", unbroken)
    assert "the AP died" in str(error)
    assert (summary(folder)["status"], summary(folder)["rounds"]) == ("failed", rounds_played(folder))
    resume(folder, hosts=1)
    assert differences(folder, unbroken.folder) == []


@pytest.mark.parametrize("control", ["static", "dynamic", "adaptive"])
def test_a_twin_keeps_its_plan_through_a_lost_relay_and_a_lost_ap(tmp_path, control):
    changes = {
        "twin.control": control,
        "training.rounds": 18,
        "twin.max_local_steps": 3 if control == "adaptive" else None,
        "faults.uav_outage": 0.2,
    }
    unbroken = play(tmp_path / "unbroken", changes, "demo")
    assert (unbroken.folder / "vehicles.csv").exists()
    for victim in ("relay", "ap"):
        folder, error = play_and_strike(tmp_path, changes, victim, unbroken, "demo")
        assert bool(error) == (victim == "ap")
        resume(folder)
        assert differences(folder, unbroken.folder) == []


@pytest.mark.parametrize(("case", "number"), [("scaffold", signal.SIGINT), ("importance", signal.SIGTERM)])
def test_ctrl_c_says_how_to_go_on_and_loses_nothing(tmp_path, case, number):
    unbroken, folder = play(tmp_path / "unbroken", CASES[case] | {"code_dir": None}), tmp_path / "run"
    changes = CASES[case] | {"recovery.checkpoint_every_s": 0.05}
    run = kills.start(folder, changes, "--realtime", unbroken.virtual_time_s / 8)
    kills.strike(run.process, run.is_running, folder, "launcher", 4, number)
    status, log = run.end()
    assert status == 1 and "airloom resume" in log and "Traceback" not in log
    assert summary(folder)["status"] == "interrupted"
    assert 4 <= summary(folder)["rounds"] == rounds_played(folder) < unbroken.rounds
    resume(folder)
    assert differences(folder, unbroken.folder) == []


@pytest.mark.parametrize("case", ["scaffold", "active"])
def test_deaths_that_come_together_or_during_recovery_change_nothing(tmp_path, case):
    unbroken, folder, rng = play(tmp_path / "unbroken", CASES[case]), tmp_path / "run", random.Random(0)
    changes, landed = CASES[case] | {"recovery.checkpoint_every_s": 0.02}, 0
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(play, folder, changes, realtime=unbroken.virtual_time_s)
        for after_round in range(1, unbroken.rounds, unbroken.rounds // 4):
            for victim in rng.choices(["host-0", "host-1", "relay"], k=2):
                at = kills.strike(psutil.Process(), lambda: not run.done(), folder, victim, after_round)
                landed += at is not None
    assert landed >= 2
    assert differences(run.result().folder, unbroken.folder) == []


def test_a_run_outlives_its_fork_server_and_can_still_restart_a_host(tmp_path):
    unbroken, folder = play(tmp_path / "unbroken", CASES["scaffold"]), tmp_path / "run"
    run = kills.start(folder, CASES["scaffold"], "--realtime", unbroken.virtual_time_s / 3)
    wait_until(lambda: rounds_played(folder) > 1)
    host = find_node(run.process, "host-1")
    find_node(run.process, "forkserver").kill()
    host.kill()
    status, log = run.end()
    assert status == 0 and "host-1 died; starting it again" in log
    assert differences(folder, unbroken.folder) == []


def test_a_killed_launcher_leaves_no_process_or_port_however_stuck_its_nodes_are(tmp_path):
    marker = tmp_path / "stalled"
    stalling = {"training.algorithm": "faults_plugins:Stalling", "code_dir": PLUGINS, "relay.share": 0.3}
    own = {"marker": marker, "seconds": 100, "helper": "true"}
    run = kills.start(tmp_path / "run", stalling | {f"training.settings.{key}": own[key] for key in own})
    wait_until(marker.exists)
    find_node(run.process, "relay").suspend()
    processes = run.process.children(recursive=True)
    ports = [
        link.laddr.port for node in processes for link in node.net_connections() if link.status == "LISTEN"
    ]
    assert (len(processes), len(ports)) == (6, 2)  # the fork server, four nodes and the user's helper
    run.process.kill()
    run.end(timeout_s=60)
    wait_until(lambda: not any(map(_lives, processes)))
    for port in ports:
        socket.create_server(("127.0.0.1", port)).close()
    assert summary(tmp_path / "run")["status"] == "interrupted"


def _lives(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _fatal(tmp_path, how):
    own = {"marker": str(tmp_path / "marker"), "how": how}
    return {"training.algorithm": "faults_plugins:Fatal", "training.settings": own, "training.rounds": 5}


@pytest.mark.parametrize(
    ("how", "message"),
    [("kill", "host-0 died 6 times"), ("raise", "(?s)host-0 failed on device 0.*a bug of the user's")],
)
def test_a_host_that_cannot_go_on_fails_the_run_by_name_and_it_can_be_resumed(tmp_path, how, message):
    unbroken = play(tmp_path / "unbroken", _fatal(tmp_path, how))
    (tmp_path / "marker").touch()
    with pytest.raises(RunFailed, match=message):
        play(tmp_path / "run", _fatal(tmp_path, how))
    assert summary(tmp_path / "run")["status"] == "failed"
    assert "host-0" in summary(tmp_path / "run")["error"]
    (tmp_path / "marker").unlink()
    resume(tmp_path / "run")
    assert differences(tmp_path / "run", unbroken.folder) == []


def test_a_dead_hosts_own_workers_die_with_it(tmp_path):
    unbroken = play(tmp_path / "unbroken", _fatal(tmp_path, "fork"))
    (tmp_path / "marker").touch()
    play(tmp_path / "run", _fatal(tmp_path, "fork") | {"recovery.wait_s": 20})
    assert not (tmp_path / "marker").exists()
    assert differences(tmp_path / "run", unbroken.folder) == []
