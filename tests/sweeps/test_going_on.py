import os
import shutil
import signal
import subprocess

import numpy as np
import psutil
import pytest

import airloom
from tests.running import AIRLOOM, cli, settings, wait_until
from tests.sweeps.helpers import SMALL, played, sweep


def test_only_missing_cells_are_run(tmp_path):
    first = sweep(tmp_path, {"channel.snr_db": [0]})
    before = played(tmp_path)
    wider = sweep(tmp_path, {"channel.snr_db": [5, 0.0]}, 2)
    assert len(played(tmp_path)) == 4 and before.items() <= played(tmp_path).items()
    assert wider.cells.model_sha256[2] == first.cells.model_sha256[0]


def test_a_damaged_cell_is_run_again(tmp_path):
    first = sweep(tmp_path).cells
    (tmp_path / "cells" / f"{first.run[0]}.json").write_text('{"status": "compl')
    assert sweep(tmp_path).cells.model_sha256[0] == first.model_sha256[0]


def test_a_cell_whose_run_was_deleted_is_missing(tmp_path):
    shutil.rmtree(tmp_path / "cells" / sweep(tmp_path).cells.run[0])
    assert len(sweep(tmp_path).rounds) == 2


def test_a_figure_stays_until_the_results_change(tmp_path):
    sweep(tmp_path)
    (tmp_path / "figure.pdf").touch()
    sweep(tmp_path)
    with pytest.raises(airloom.BadInput, match="no cell"):
        sweep(tmp_path, y="planned_energy_j", figure=True)
    assert (tmp_path / "figure.pdf").exists()
    sweep(tmp_path, seeds=2)
    assert not (tmp_path / "figure.pdf").exists()


def test_data_edited_during_a_sweep_fails_its_cells_and_none_is_kept(tmp_path):
    (tmp_path / "snr.csv").write_text("time_s,snr_db\n0,10\n1,20\n")
    changes = {
        "channel.trace": tmp_path / "snr.csv",
        "scheduling.policy": "sweep_policies:appends_to",
        "scheduling.settings.name": f"file:{tmp_path / 'snr.csv'}",
    }
    assert "snr.csv changed during the sweep" in sweep(tmp_path / "out", None, 1, changes).failures.error[0]
    assert not list(tmp_path.glob("out/cells/[!.]*"))


@pytest.mark.parametrize("damaged", [False, True])
def test_a_failed_run_goes_on_from_its_checkpoint_if_that_is_sound(tmp_path, monkeypatch, damaged):
    changes = {"scheduling.policy": "sweep_policies:fails_in_round_two"}
    monkeypatch.setenv("SWEEP_BROKEN", "1")
    folder = tmp_path / "cells" / sweep(tmp_path, None, 1, changes).failures.run[0]
    first_round = (folder / "rounds.csv").read_text()
    monkeypatch.delenv("SWEEP_BROKEN")
    if damaged:
        (folder / "checkpoint.npz").write_text("rubbish")
    assert sweep(tmp_path, None, 1, changes).failures.empty
    assert (folder / "rounds.csv").read_text().startswith(first_round) != damaged  # it holds a wall time


def test_no_cell_outlives_a_change_of_key_data_or_code(tmp_path):
    def write_data(seed):
        x = np.random.default_rng(seed).random((60, 3))
        np.savez(tmp_path / "data.npz", x=x, y=(x[:, 0] > 0.5).astype(int))

    def digest():
        return sweep(tmp_path / "out", None, 1, changes).cells.model_sha256[0]

    write_data(0)
    (tmp_path / "mine.py").write_text("import part\ndef pick(candidates): return [part.DEVICE]")
    (tmp_path / "part.py").write_text("DEVICE = 0")
    changes = {"data.path": tmp_path / "data.npz", "code_dir": tmp_path, "scheduling.policy": "mine:pick"}
    seen = [digest()]
    write_data(1)
    seen.append(digest())
    (tmp_path / "part.py").write_text("DEVICE = 1")
    seen.append(digest())
    changes["training.learning_rate"] = 0.2
    seen.append(digest())
    assert len(set(seen)) == 4 and None not in seen


def test_failed_cells_are_reported_lose_no_other_and_are_tried_again(tmp_path, monkeypatch):
    changes = {"scheduling.policy": "sweep_policies:fails_in_some_runs", "training.rounds": 1}
    monkeypatch.setenv("SWEEP_BROKEN", "1")
    done = cli("sweep", "--seeds", 4, "--no-figure", "--out", tmp_path / "out", *command(tmp_path, changes))
    assert done.returncode == 1 and "an unlucky draw" in done.stderr and " of 4" in done.stdout
    kept = {path.stem for path in tmp_path.glob("out/cells/*.json")}
    before = {name: time for name, time in played(tmp_path / "out").items() if name in kept}
    monkeypatch.delenv("SWEEP_BROKEN")
    again = sweep(tmp_path / "out", None, 4, changes)
    assert again.failures.empty and 0 < len(before) < 4 and before.items() <= played(tmp_path / "out").items()


def test_a_combination_that_cannot_run_fails_alone(tmp_path):
    result = sweep(
        tmp_path, {"allocation.policy": ["equal", "greedy"], "channel.uplink": ["analog", "digital"]}
    )
    assert result.cells.status.tolist() == ["completed"] * 3 + ["failed"]
    assert result.means.missing.tolist() == [0, 0, 0, 1]
    with pytest.raises(airloom.RunFailed, match="greedy needs an uplink with time slots"):
        result.raise_if_failed()


def test_ctrl_c_ends_every_node_and_the_sweep_goes_on_later(tmp_path):
    changes, flag = {"scheduling.policy": "sweep_policies:waits_in_round_two"}, tmp_path / "flag"
    process = subprocess.Popen(
        [
            *AIRLOOM,
            "sweep",
            "--seeds",
            "3",
            "--jobs",
            "2",
            "--out",
            tmp_path / "out",
            *command(tmp_path, changes),
        ],
        env=os.environ | {"SWEEP_FLAG": str(flag)},
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        wait_until(flag.exists)
        with pytest.raises(airloom.BadInput, match="another sweep"):
            sweep(tmp_path / "out")
        nodes = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        message = process.communicate(timeout=60)[1]
    finally:
        process.kill()
    assert process.returncode == 1 and "goes on from there" in message and "Traceback" not in message
    assert all(node.status() == "zombie" for node in psutil.wait_procs(nodes, 10)[1])
    resumed, fresh = (sweep(tmp_path / name, None, 2, changes).cells for name in ("out", "fresh"))
    assert resumed.model_sha256.tolist() == fresh.model_sha256.tolist()


def command(tmp_path, changes):
    (tmp_path / "empty.toml").touch()
    return [tmp_path / "empty.toml", *settings(SMALL | changes)]
