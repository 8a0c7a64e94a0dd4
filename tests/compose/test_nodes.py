"""`airloom node` and `airloom credentials`, as on real machines."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from tests.running import AIRLOOM, cli, free_port, run


@pytest.fixture
def node(tmp_path):
    with ExitStack() as started:

        def start(*arguments):
            process = subprocess.Popen([*AIRLOOM, "node", *arguments], cwd=tmp_path)
            started.enter_context(process)
            started.callback(process.kill)
            return process

        yield start


def test_nodes_started_by_hand_give_the_same_model_and_refuse_other_credentials(tmp_path, node):
    address = f"127.0.0.1:{free_port()}"
    early = [node("device", f"--ap={address}"), node("relay", f"--ap={address}", "--bind=127.0.0.1:0")]
    ap = node("ap", "demo", f"--bind={address}", "--hosts=2", "--out=out", "--no-report")

    assert cli("credentials", "other", cwd=tmp_path).returncode == 0
    stranger = cli("node", "device", f"--ap={address}", "--credentials=other", cwd=tmp_path)
    assert (stranger.returncode, "certificate" in stranger.stderr) == (2, True), stranger.stderr

    late = node("device", f"--ap={address}")
    assert [process.wait(120) for process in (ap, late, *early)] == [0] * 4
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["model_sha256"] == run(tmp_path, scenario="demo", hosts=1).summary["model_sha256"]


def test_credentials_are_private_and_never_overwritten(tmp_path):
    assert cli("credentials", cwd=tmp_path).returncode == 0
    folder = tmp_path / "airloom-credentials"
    files = {path: path.read_bytes() for path in folder.iterdir()}
    assert not any(path.stat().st_mode & 0o077 for path in [folder, *files])
    assert cli("credentials", cwd=tmp_path).returncode == 2
    assert files == {path: path.read_bytes() for path in folder.iterdir()}
