"""The real Dockerfile and compose file, on a real engine."""

import json
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import airloom
from tests import needs
from tests.compose.project import USER, docker
from tests.metrics.prometheus import final
from tests.running import PLUGINS, rows, settings

UAVS = 2
NODES = "ap", "device", "relay"
SCENARIO = """
data = { path = "../../elsewhere/links.csv", label = "quality" }
devices.count = 6
relay.share = 0.5
training.rounds = 12
scheduling = { policy = "compose_held:Held", per_round = 4 }
recovery = { checkpoint_every_s = 0, wait_s = 90 }
"""

# Runs in a container of the project, and prints how each node answers clients that lack something.
KNOCK = """
import grpc, http.client, ssl
certificate = open("/run/airloom/private/credentials/certificate.pem").read()
for address in "ap:7070", "relay:7071":
    tls = grpc.ssl_channel_credentials(certificate.encode())
    secure = grpc.secure_channel(address, tls, [("grpc.ssl_target_name_override", "airloom")])
    for channel in grpc.insecure_channel(address), secure:
        try:
            channel.unary_unary("/airloom.v1.Receiver/Describe")(b"", timeout=20)
        except grpc.RpcError as error:
            print(error.code().name)
for host in "ap", "relay", "device":
    trust = ssl.create_default_context(cadata=certificate)
    trust.check_hostname = False
    client = http.client.HTTPSConnection(host, 9100, context=trust)
    client.request("GET", "/metrics")
    print(client.getresponse().status)
"""


@pytest.fixture
def scenario(project):
    """A user's scenario with a scheduler beside it, whose data lies outside the working folder."""
    folder, elsewhere = project.folder / "my $tudy: é", project.folder.parent / "elsewhere"
    folder.mkdir()
    elsewhere.mkdir()
    shutil.copy(needs.ROOT / "examples/own_csv/links.csv", elsewhere)
    shutil.copy(PLUGINS / "compose_held.py", folder)
    (folder / "study.toml").write_text(SCENARIO)
    return folder / "study.toml"


def on_processes(scenario, folder, changes=None):
    airloom.run(scenario, changes, out=folder, hosts=1, progress=False, report=False)
    return summary(folder)


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_the_plain_command_gives_the_local_model_and_its_final_values_are_scraped(project, tmp_path):
    up = project.plain(AIRLOOM_HOSTS=2, AIRLOOM_UAVS=UAVS, AIRLOOM_REALTIME=0)
    unprivileged = set()

    def all_have_dropped_privileges():
        """Each container starts as root in its own time, and the run cannot begin before the last has joined."""
        for name, container in project.containers().items():
            if name.startswith(NODES) and name not in unprivileged and container["State"]["Running"]:
                status = Path(f"/proc/{container['State']['Pid']}/status").read_text()
                if f"Uid:\t{USER[0]}\t{USER[0]}" in status and "CapPrm:\t0000000000000000" in status:
                    unprivileged.add(name)
        assert up.output.count("exited with code") <= 1 or len(unprivileged) == nodes, up.output
        return len(unprivileged) == nodes

    nodes = 3 + UAVS
    up.wait_until(lambda: "The run folder is" in up.output)  # the build, with its own containers, is over
    up.wait_until(all_have_dropped_privileges)
    up.wait_until(lambda: up.output.count("exited with code 0") == 1 + nodes)
    assert f"Grafana is at http://127.0.0.1:{project.port}" in up.output
    folder = project.folder / re.search(r"The run folder is (\S+)", up.output)[1]

    got = summary(folder)
    changes = {"relay.count": UAVS}
    assert got["model_sha256"] == on_processes("demo", tmp_path / "local", changes)["model_sha256"]
    assert (folder / "report.html").exists()
    owners = {(path.stat().st_uid, path.stat().st_gid) for path in [folder.parent, folder, *folder.iterdir()]}
    assert owners == {USER}

    [port] = project.containers()["prometheus-1"]["NetworkSettings"]["Ports"]["9090/tcp"]
    assert port["HostIp"] == "127.0.0.1"
    url, this = f"http://127.0.0.1:{port['HostPort']}", f'{{run="{folder.name}"}}'
    assert final(url, "airloom_energy_joules_total", by="run") == {
        folder.name: pytest.approx(got["energy_j"])
    }
    assert final(url, f"airloom_run_active{this}") == {"ap": 0}
    assert final(url, f"airloom_rounds_total{this}") == {"ap": got["rounds"]}
    assert final(url, f"airloom_accuracy_ratio{this}") == {"ap": got["accuracy"]}
    assert list(final(url, f"airloom_host_devices{this}", by="node").values()) == [5, 5]
    sent = [row["route"] for row in rows(folder, "transmissions") if row["start_s"]]
    uploads = final(url, f"airloom_sent_uploads_total{this}")
    assert uploads["relay"] == len(sent) - sent.count("bs") > 0
    assert uploads["device"] - len(sent) in (
        0,
        got["devices"],
    )  # a twin may ask for final losses, off the radio


def test_a_users_own_run_is_closed_to_others_and_survives_every_fault(project, scenario, tmp_path):
    expected = on_processes(scenario, tmp_path / "local")
    out = project.folder / "out"
    holds = {number: scenario.with_name(f"hold-{number}") for number in (3, 5, 7, 9)}
    for file in holds.values():
        file.touch()

    def held_at(number):
        up.wait_until(lambda: (out / "rounds.csv").exists() and len(rows(out, "rounds")) == number - 1)

    def all_healthy():
        time.sleep(0.5)
        states = [each["State"] for name, each in project.containers().items() if name != "setup-1"]
        return [state["Health"]["Status"] for state in states] == ["healthy"] * 5

    up = project.up(scenario.relative_to(project.folder), "--hosts=2", "--out=out", "--no-report")
    held_at(3)
    up.wait_until(all_healthy)
    for name, container in project.containers().items():
        assert not name.startswith(NODES) or container["Config"]["User"] == "{}:{}".format(*USER)
        assert name == "prometheus-1" or not container["HostConfig"]["PortBindings"]
    answers = docker("exec", f"{project.name}-device-1", "python3", "-c", KNOCK).split()
    assert answers == ["UNAVAILABLE", "UNAUTHENTICATED"] * 2 + ["401"] * 3
    assert "its own --name" in project.up().ends_with(2)

    docker("kill", f"{project.name}-device-1", f"{project.name}-relay-1")
    holds[3].unlink()
    held_at(5)

    link = f"{project.name}_inside", f"{project.name}-device-2"
    rollbacks = up.output.count("rolling back")
    docker("network", "disconnect", *link)
    holds[5].unlink()
    up.wait_until(lambda: up.output.count("rolling back") > rollbacks)
    docker("network", "connect", "--alias=device", *link)
    held_at(7)

    docker("kill", f"{project.name}-ap-1")
    holds[7].unlink()
    held_at(9)

    up.process.send_signal(signal.SIGINT)
    assert "--resume" in up.ends_with(1)
    assert not project.containers()
    holds[9].unlink()
    output = project.up("--resume=out", "--hosts=1", "--no-report").ends_with(0)
    devices = final(
        re.search(r"prometheus: (\S+)", output)[1], 'airloom_host_devices{run="out"}', "node", "max"
    )
    assert sorted(devices.values()) == [
        3,
        3,
        6,
    ]  # the series of the hosts before the interruption have survived
    assert list(project.containers()) == ["prometheus-1"]
    assert summary(out)["model_sha256"] == expected["model_sha256"]
    assert rows(out, "transmissions") == rows(tmp_path / "local", "transmissions")


def test_buffered_rounds_through_aggregating_uavs_give_the_local_model(project, tmp_path):
    changes = {"relay.count": 2, "relay.edge_rounds": 1, "training.buffer": 4, "training.rounds": 6}
    project.up(
        "uav-swarm", *settings(changes), "--hosts=1", "--uavs=2", "--out=out", "--no-report"
    ).ends_with(0)
    local = on_processes("uav-swarm", tmp_path / "local", changes)
    assert summary(project.folder / "out")["model_sha256"] == local["model_sha256"]


def test_a_bad_scenario_gives_its_error_and_leaves_nothing(project, images):
    output = project.up("--set", "channel.snr=3", "--hosts=1", "--out=out").ends_with(2)
    assert "did you mean channel.snr_db" in output
    assert not project.containers()
    assert not list(project.folder.iterdir())

    probe = "import importlib.util, os; print(os.getuid() > 0, importlib.util.find_spec('ray'))"
    command = ["docker", "run", "--rm", "--network=none", "--entrypoint=python3", images["AIRLOOM_IMAGE"]]
    assert subprocess.check_output([*command, "-c", probe], text=True) == "True None\n"
