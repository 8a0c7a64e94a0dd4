"""What a resumed run builds on: a full disk, torn files, changed inputs, and other versions."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import airloom
from airloom_core.errors import BadInput, RunFailed
from benchmarks.kills import differences, find_node, rounds_played, start
from tests import needs
from tests.faults.helpers import play, resume, summary
from tests.running import PLUGINS, wait_until

TABLE = "x,y\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(100))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def edit_index(checkpoint, change):
    with np.load(checkpoint) as file:
        arrays = dict(file)
    arrays["index"] = np.frombuffer(change(arrays["index"].tobytes().decode()).encode(), np.uint8)
    np.savez(checkpoint, **arrays)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A user's folder, with a whole run and one that failed in round 3; and a copy to restore it from."""
    root = tmp_path_factory.mktemp("resume") / "study"
    root.mkdir()
    (root / "data.csv").write_text(TABLE)
    (root / "snr.csv").write_text("time_s,snr_db\n0,10\n1,12\n")
    (root / "mine.py").write_text("from base import Fatal\n")
    shutil.copy(PLUGINS / "faults_plugins.py", root / "base.py")
    changes = {"data.path": str(root / "data.csv"), "data.label": "y", "channel.trace": str(root / "snr.csv")}
    changes |= {"code_dir": str(root), "training.algorithm": "mine:Fatal", "training.rounds": 5}
    changes |= {"training.settings": {"marker": str(root / "marker"), "how": "raise"}}
    changes |= {"recovery.checkpoint_every_s": 0}
    play(root / "unbroken", changes, hosts=1)
    (root / "marker").touch()
    with pytest.raises(RunFailed):
        play(root / "run", changes, hosts=1)
    (root / "marker").unlink()
    return root, shutil.copytree(root, root.with_name("copy"))


@pytest.fixture
def root(study):
    shutil.rmtree(study[0])
    return shutil.copytree(study[1], study[0])


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("run/scenario.toml", "seed = 0", "seed = 1", "seed has changed from 0 to 1"),
        ("data.csv", "\n7,", "\n8,", "the data has changed"),
        ("snr.csv", "12", "13", "the file of channel.trace has changed"),
        ("mine.py", "Fatal", "Fatal  # mended", "mine.py has changed"),
        ("base.py", "turn)", "turn, more=0)", "base.py has changed"),
        ("run/rounds.csv", "\n", "\r\n", "rounds.csv has changed"),
        (
            "run/scenario.toml",
            "format_version = 2",
            "format_version = 3\nnew = 1",
            "3 is not a version.*upgrade",
        ),
        ("run/summary.json", '"format_version": 2', '"format_version": 3', "has format 3.*upgrade"),
    ],
)
def test_a_resume_after_a_change_is_refused_and_touches_nothing(root, file, old, new, message):
    edit(root / file, old, new)
    before = snapshot(root / "run")
    with pytest.raises(BadInput, match=message):
        resume(root / "run", hosts=1)
    assert snapshot(root / "run") == before


def test_a_completed_run_does_not_pass_for_a_longer_one(root):
    edit(root / "unbroken/scenario.toml", "rounds = 5", "rounds = 50")
    with pytest.raises(BadInput, match=r"training\.rounds has changed from 5 to 50"):
        resume(root / "unbroken")


def test_files_may_move_and_torn_last_writes_are_dropped(root):
    folder = (root / "run").rename(root / "moved")
    (root / "data.csv").rename(root / "elsewhere.csv")
    edit(folder / "scenario.toml", "data.csv", "elsewhere.csv")
    edit(folder / "scenario.toml", "checkpoint_every_s = 0.0", "checkpoint_every_s = 99.0")
    (folder / "summary.json").unlink()
    (folder / ".checkpoint.npz.draft").write_bytes(b"PK\3\4 half of a checkpoint")
    for table, tail in (("rounds", b"3,upda"), ("transmissions", bytes(4096))):
        with (folder / f"{table}.csv").open("ab") as file:
            file.write(tail)
    resume(folder)
    assert differences(folder, root / "unbroken") == []


@pytest.mark.parametrize("damage", ["empty", "short", "flipped"])
def test_a_damaged_checkpoint_is_named_and_the_run_replays_without_it(root, damage):
    path = root / "run/checkpoint.npz"
    data = path.read_bytes()
    at = data.index(b"\n", data.index(b"NUMPY")) + 1
    flipped = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
    path.write_bytes({"empty": b"", "short": data[:-200], "flipped": flipped}[damage])
    with pytest.raises(BadInput, match=r"checkpoint\.npz is damaged"):
        resume(root / "run")
    path.unlink()
    resume(root / "run")
    assert differences(root / "run", root / "unbroken") == []


def test_a_newer_checkpoint_is_refused(root):
    edit_index(root / "run/checkpoint.npz", lambda _: '{"format_version": 3}')
    with pytest.raises(BadInput, match=r"checkpoint\.npz has format 3.*upgrade"):
        resume(root / "run")


def test_a_run_resumed_under_other_libraries_says_so(root):
    edit_index(root / "run/checkpoint.npz", lambda text: text.replace(f'"{np.__version__}"', '"2.0.0"'))
    assert "another version of numpy" in resume(root / "run").notes[-1]


def test_a_newer_model_file_is_refused(root):
    path = root / "unbroken/model.npz"
    with np.load(path) as file:
        weights, about = file["weights"], json.loads(str(file["about"]))
    assert about["format_version"] == 2
    np.savez(path, weights=weights, about=json.dumps(about | {"format_version": 3}))
    with pytest.raises(BadInput, match="upgrade"):
        airloom.Result(root / "unbroken").predict({"x": [1]})


@pytest.mark.parametrize(
    ("file", "old", "new"), [("data.csv", "\n7,", "\n8,"), ("mine.py", "\n", " # new\n")]
)
def test_a_host_restarted_on_changed_files_fails_the_run(root, file, old, new):
    speed = summary(root / "unbroken")["virtual_time_s"] / 8
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(resume, root / "run", hosts=1, realtime=speed)
        wait_until(lambda: rounds_played(root / "run") >= 3)
        edit(root / file, old, new)
        find_node(psutil.Process(), "host-0").kill()
    with pytest.raises(RunFailed, match="host-0"):
        run.result()
    edit(root / file, new, old)
    resume(root / "run")
    assert differences(root / "run", root / "unbroken") == []


def test_two_runs_cannot_share_a_folder(tmp_path):
    unbroken, folder = play(tmp_path / "unbroken", {"training.rounds": 4}), tmp_path / "run"
    first = start(folder, {"training.rounds": 4}, "--realtime", unbroken.virtual_time_s / 100)
    wait_until(lambda: rounds_played(folder) >= 0)
    with pytest.raises(BadInput, match="another run is using"):
        play(folder, {"seed": 1})
    with pytest.raises(BadInput, match="another run is using"):
        resume(folder)
    assert first.is_running() and not (folder / "summary.json").exists()
    first.process.kill()
    resume(folder)
    assert differences(folder, unbroken.folder) == []
    first.end()
    with pytest.raises(BadInput, match="never overwritten"):
        play(folder, {"seed": 1})


_FILL_THE_DISK = """
import json, shutil, subprocess, sys, airloom
from airloom_core.errors import AirloomError
changes, errors = json.loads(sys.argv[1]), {}
for kilobytes in sys.argv[2:]:
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={kilobytes}k", "small", "disk"], check=True)
    try:
        airloom.run({}, changes, out="disk/run", hosts=1, progress=False, report=False)
    except AirloomError as error:
        errors[kilobytes] = error.exit_status, str(error)
    shutil.copytree("disk/run", kilobytes)
print(json.dumps(errors))
"""


def test_a_full_disk_fails_the_run_and_damages_nothing(tmp_path):
    namespace = [needs.program("unshare"), "--map-root-user", "--mount"]
    needs.require(subprocess.run([*namespace, "true"], check=False).returncode == 0, "mount namespaces")
    changes = {"training.rounds": 60, "training.local_steps": 1, "training.algorithm": "fedadam"}
    unbroken, sizes = play(tmp_path / "unbroken", changes), ["4", "16", "44", "72"]
    (tmp_path / "disk").mkdir()
    outputs = {}
    for every_s, kilobytes in ((0, sizes), (100, ["60"])):
        text = json.dumps(changes | {"recovery.checkpoint_every_s": every_s})
        command = [*namespace, sys.executable, "-c", _FILL_THE_DISK, text, *kilobytes]
        outputs |= json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=100))
    assert list(outputs) == [*sizes, "60"]
    assert "checkpoint.npz" in outputs["44"][1] and ".csv" in outputs["60"][1]
    for kilobytes, (status, message) in outputs.items():
        assert status == 1 and os.strerror(28) in message and "Traceback" not in message
        for table in (tmp_path / kilobytes).glob("*.csv"):
            assert table.read_bytes()[-1:] in (b"", b"\n")
        resume(tmp_path / kilobytes, hosts=1)
        assert differences(tmp_path / kilobytes, unbroken.folder) == []
