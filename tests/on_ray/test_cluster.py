"""One cluster's life, in order: `ray up` on separate homes, runs across head and worker, the worker's loss."""

import csv
import re
import shutil
import subprocess
import sys

import pytest

import airloom
from tests.on_ray.conftest import RELAYS
from tests.on_ray.hosts import HOME
from tests.on_ray.lab import CLUSTER, Lab
from tests.running import wait_until

_PROBE = """if True:
    import socket, ssl, sys
    context = ssl.create_default_context(cafile=sys.argv[1])
    context.set_alpn_protocols(["h2"])
    for host, port in (place.split(":") for place in sys.argv[2:]):
        try:
            context.wrap_socket(socket.create_connection((host, port), 30), server_hostname=host)
            print("Ray's TLS")
        except ssl.SSLCertVerificationError:
            print("other TLS")
        except OSError:
            with socket.create_connection((host, port), 30) as plain:
                plain.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
                print(plain.recv(12)[9:].decode(errors="replace"))
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory, study):
    with Lab(tmp_path_factory.mktemp("lab")) as made:
        shutil.copytree(study, made.laptop.home / "study")
        made.ray("up", "--yes")
        made.ray("rsync-up", "study/", "study/")
        yield made


def on_head(lab, command, status=0):
    return lab.head.run(*lab.shell(command), status=status)


def test_a_run_across_both_machines_gives_the_local_model(lab, local_hash):
    output = lab.ray("exec", "airloom run study --runtime ray --hosts 2 --no-report --out runs/first")
    assert re.search(r"Ray on 10.77.0.2: ap, host-\d", output)
    assert re.search(r"Ray on 10.77.0.3: host-\d", output)
    lab.ray("rsync-down", "runs/", "runs/")
    assert lab.laptop.summary("runs/first")["model_sha256"] == local_hash
    shipped = {path.name for path in lab.worker.home.glob(".cache/airloom/shipped/*/*")}
    assert shipped == {"links.csv", "cars.fcd.xml", "fresh.py", "ray_mishaps.py"}


def test_a_job_from_the_laptop_gives_the_local_model(lab, local_hash):
    quiet = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    lab.laptop.start("ray", "dashboard", CLUSTER, **quiet)
    wait_until(lambda: "8265" in {port for _, port, _ in lab.laptop.listening()})
    submit = "ray", "job", "submit", "--address=http://127.0.0.1:8265", "--working-dir=study", "--"
    command = f"airloom run scenario.toml --runtime ray --hosts 2 --no-report --out {HOME}/runs/job"
    assert "10.77.0.3: host" in lab.laptop.run(*submit, *command.split(), env={"RAY_AUTH_MODE": "token"})
    assert lab.head.summary("runs/job")["model_sha256"] == local_hash


def test_no_port_is_open_to_strangers_and_a_killed_launcher_leaves_no_actor(lab):
    (lab.worker.home / "hold").touch()
    started = lab.head.start(*lab.shell("exec airloom run study --runtime ray --hosts 2 --out runs/killed"))
    try:
        lab.worker.wait_until_held(started)
        ports = [
            (f"{machine.address}:{port}", name)
            for machine in (lab.head, lab.worker)
            for address, port, name in machine.listening()
            if name != "sshd" and "127.0.0.1" not in address
        ]
        shutil.copy(lab.head.home / ".airloom/authority/certificate.pem", lab.laptop.home)
        answers = lab.laptop.run(sys.executable, "-c", _PROBE, "certificate.pem", *dict(ports)).splitlines()
        assert len(answers) == len(dict(ports))
        assert set(answers) == {"Ray's TLS", "other TLS", "401"}, list(zip(ports, answers, strict=False))
        assert answers.count("other TLS") == 1 + RELAYS
        assert answers.count("401") == 3  # each machine's agent for environments, and the head's for jobs
        [launcher] = [it for it in lab.head.processes(f"{HOME}/.airloom") if "runs/killed" in it.cmdline()]
        launcher.kill()
        wait_until(lambda: not lab.head.actors() + lab.worker.actors())
        assert lab.head.summary("runs/killed")["status"] == "interrupted"
    finally:
        (lab.worker.home / "hold").unlink()


def test_a_wrong_token_is_refused(lab):
    output = on_head(lab, "RAY_AUTH_TOKEN=wrong airloom run --runtime ray", status=2)
    assert "cannot join the Ray cluster" in output
    assert "token" in output


def test_a_sweep_spreads_with_its_named_data_and_waits_a_bounded_time(lab, study, tmp_path, monkeypatch):
    (lab.head.home / "mnist.toml").write_text('data.name = "mnist"\ntraining.rounds = 2')
    variables = "AIRLOOM_DATA=study/data AIRLOOM_RAY_MACHINES=3 AIRLOOM_RAY_WAIT_S=1"
    sweep = (
        "airloom sweep mnist.toml --vary channel.snr_db=0,10 --seeds 1 --runtime ray --no-figure --out swept"
    )
    assert "only 2 of 3 machines" in on_head(lab, f"{variables} {sweep}")
    assert list(lab.worker.home.glob(".cache/airloom/shipped/*/mnist/train-images*"))
    assert not list(lab.worker.home.glob(".cache/airloom/shipped/draft-*"))
    monkeypatch.setenv("AIRLOOM_DATA", str(study / "data"))
    plan = {"vary": {"channel.snr_db": [0, 10]}, "seeds": 1, "figure": False, "progress": False}
    local = airloom.sweep(lab.head.home / "mnist.toml", **plan, out=tmp_path / "local")
    with (lab.head.home / "swept/results.csv").open() as file:
        assert [row["model_sha256"] for row in csv.DictReader(file)] == list(local.cells.model_sha256)
    assert len(list(lab.head.home.glob("swept/cells/*/rounds.csv"))) == 2


def test_a_machine_with_other_code_is_refused(lab):
    changed = next(lab.worker.home.glob(".airloom/venv/lib/*/site-packages/device_node")) / "edited.py"
    changed.write_text("# not on the head")
    try:
        output = on_head(lab, "airloom run study --runtime ray --hosts 2 --out runs/refused", status=2)
    finally:
        changed.unlink()
    assert "10.77.0.3 has Airloom source" in output


def test_a_host_whose_machine_is_cut_off_moves_to_another(lab, local_hash):
    (lab.worker.home / "held").unlink(missing_ok=True)
    (lab.worker.home / "hold").touch()
    command = "exec airloom run study --runtime ray --hosts 2 --no-report --out runs/cut"
    started = lab.head.start(*lab.shell(command))
    lab.worker.wait_until_held(started)
    lab.worker.ip("link set lan down")
    assert started.wait(300) == 0
    assert lab.head.summary("runs/cut")["model_sha256"] == local_hash
