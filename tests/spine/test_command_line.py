import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

import airloom
from tests.running import cli, rows, weights


def test_the_demo_leaves_a_whole_run_folder_and_says_where(tmp_path):
    done = cli("run", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (folder,) = (tmp_path / "runs").iterdir()
    assert str(folder) in done.stdout
    assert "round" in done.stderr
    files = {"scenario.toml", "summary.json", "rounds.csv", "transmissions.csv", "model.npz", "report.html"}
    assert files | {"checkpoint.npz"} <= {path.name for path in folder.iterdir()}
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["status"] == "completed"
    assert summary["accuracy"] > 0.85
    assert summary["model_sha256"] == hashlib.sha256(weights(folder).tobytes()).hexdigest()
    assert summary["energy_j"] == float(rows(folder, "rounds")[-1]["energy_j"])

    again = cli("run", "--out", folder)
    assert (again.returncode, "never overwritten" in again.stderr) == (2, True)
    assert json.loads((folder / "summary.json").read_text()) == summary


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "channel.snr=3"], "channel.snr: no such key; did you mean channel.snr_db?"),
        (["fedavg-mnsit"], "did you mean fedavg-mnist?"),
        (["--set", "relay.devices=[99]"], "there is no device 99"),
        (["--hosts", "0"], "hosts: it should be from 1"),
    ],
)
def test_bad_input_is_refused_with_the_fix_and_leaves_nothing(tmp_path, arguments, message):
    done = cli("run", *arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_bundled_scenario_prints_as_a_file_to_start_from(tmp_path):
    assert "fedavg-mnist" in cli("scenarios").stdout
    (tmp_path / "mine.toml").write_text(cli("scenarios", "fedavg-mnist").stdout)
    done = cli("run", "mine.toml", "--set", "data.name=digits", "--no-report", "--out", "mine", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "mine" / "report.html").exists()


def test_help_loads_no_heavy_library():
    script = "import sys, airloom.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "typer" in loaded
    assert not {"numpy", "grpc", "pydantic", "ray", "altair", "pandas"} & set(loaded)


def test_a_ray_job_keeps_its_run_outside_the_folder_that_ray_deletes(tmp_path, monkeypatch):
    (job := tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1").mkdir(parents=True)
    monkeypatch.chdir(job)
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    result = airloom.run({"training.rounds": 1}, hosts=1, report=False, progress=False)
    assert result.folder.parent == tmp_path / "runs"
