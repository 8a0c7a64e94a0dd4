"""A lab whose machines share one home folder and have nothing installed, from `ray up` to `ray down`."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests import needs
from tests.on_ray.lab import Lab
from tests.running import wait_until


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """The wheels of Airloom's dependencies. They are kept in $AIRLOOM_WHEELS, if that is set."""
    folder = Path(os.environ.get("AIRLOOM_WHEELS") or tmp_path_factory.mktemp("wheels"))
    wanted = tomllib.loads((needs.ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    download = [sys.executable, "-m", "pip", "download", "--quiet", f"--dest={folder}", *wanted]
    download.append(f"--constraint={needs.ROOT / 'constraints.txt'}")
    if subprocess.run([*download, "--no-index", f"--find-links={folder}"], capture_output=True).returncode:
        needs.require(subprocess.run(download).returncode == 0, "a package index")
    return folder


@pytest.fixture(scope="module")
def lab(tmp_path_factory, wheels, study):
    with Lab(tmp_path_factory.mktemp("lab"), wheels) as made:
        shutil.copytree(study, made.head.home / "study")
        made.ray("up", "--yes")
        yield made


def test_one_install_and_a_certificate_each_give_the_local_model(lab, local_hash):
    [source] = lab.head.home.glob(".airloom/venv/lib/*/site-packages/airloom/launcher.py")
    installed = source.stat()
    output = lab.ray("exec", "airloom run study --runtime ray --hosts 2 --no-report --out runs/first")
    assert "Ray on 10.77.0.3: host-" in output
    assert lab.head.summary("runs/first")["model_sha256"] == local_hash
    assert (
        source.stat().st_ctime_ns == installed.st_ctime_ns
    )  # the worker did not install under the head's feet
    assert {path.name for path in lab.head.home.glob(".airloom/tls/*")} == {"10.77.0.2", "10.77.0.3"}


def test_ray_down_ends_ray_on_both_machines(lab):
    lab.ray("down", "--yes")
    assert {name for *_, name in lab.head.listening()} == {"sshd"}
    wait_until(lambda: "raylet" not in {name for *_, name in lab.worker.listening()})
